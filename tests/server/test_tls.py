"""TLS, and the rules for an address other than loopback."""

import subprocess

import pytest

from harness import program, refused_login, refused_start, value
from raw import TLS_REQUEST, Raw, startup

CURVE = ["ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]


def openssl(*arguments):
    subprocess.run([program("openssl"), *arguments], check=True, capture_output=True)


def certify(folder, name="server", kind=CURVE):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    subject = ["-subj", "/CN=basalt", "-addext", "subjectAltName=IP:127.0.0.1"]
    openssl("req", "-x509", "-newkey", *kind, "-nodes", *subject, "-out", certificate, "-keyout", key)
    return certificate, key


def flags(certificate, key):
    return "--tls-cert", certificate, "--tls-key", key


def test_off_loopback_only_tls_gets_in(start, tmp_path):
    certificate, key = certify(tmp_path)
    server = start(*flags(certificate, key), listen="0.0.0.0:0")
    strict = {"sslmode": "verify-full", "sslrootcert": str(certificate), "channel_binding": "require"}
    variants = [
        {},
        {"sslnegotiation": "direct"},
        {"ssl_max_protocol_version": "TLSv1.2"},
        {"channel_binding": "disable"},
    ]
    for variant in variants:
        with server.connect(**strict | variant) as connection:
            assert connection.pgconn.ssl_in_use and value(connection, "SELECT 1") == 1
    assert server.psql("-Atc", "SELECT 2", PGSSLMODE="require").stdout == "2\n"
    assert "authentication failed" in refused_login(server, password="wrong", **strict)
    assert "needs TLS" in refused_login(server, sslmode="disable")
    with Raw(server) as raw:
        # Plain text that a third party slips in must not count as sent under TLS.
        raw.send(TLS_REQUEST + startup(user="basalt"))
        assert raw.reader.read() == b"S"
    assert "needs a password" in refused_start(
        tmp_path, "--listen", "0.0.0.0:0", *flags(certificate, key), BASALT_PASSWORD=None
    )


@pytest.mark.parametrize(
    "kind",
    [["rsa:2048", "-sha384"], ["rsa:2048", "-sha384", "-sigopt", "rsa_padding_mode:pss"], ["ed25519"]],
    ids=lambda kind: kind[-1],
)
def test_on_loopback_the_client_chooses(start, tmp_path, kind):
    server = start(*flags(*certify(tmp_path, kind=kind)))
    for mode in ("prefer", "disable"):
        with server.connect(sslmode=mode) as connection:
            assert connection.pgconn.ssl_in_use == (mode == "prefer")


def test_a_server_without_tls_says_so(server):
    assert "does not support SSL" in refused_login(server, sslmode="require")


def test_each_fault_stops_the_start(tmp_path):
    (certificate, key), (_, other_key) = certify(tmp_path), certify(tmp_path, "other")
    missing, cut, expired, locked = (tmp_path / name for name in ("missing", "cut", "expired", "locked"))
    cut.write_text(certificate.read_text()[:200])
    openssl("x509", "-in", certificate, "-signkey", key, "-days", "-1", "-out", expired)
    openssl("pkey", "-in", key, "-aes256", "-passout", "pass:phrase", "-out", locked)
    for files, complaint in [
        ((missing, key), f"certificate {missing}: No such file"),
        ((certificate, missing), f"key {missing}: No such file"),
        ((key, key), "not a certificate in PEM"),
        ((cut, key), "not a certificate in PEM"),
        ((expired, key), "valid only from"),
        ((certificate, certificate), "not a private key"),
        ((certificate, locked), "without a passphrase"),
        ((certificate, other_key), f"not the key of {certificate}"),
    ]:
        assert complaint in refused_start(tmp_path, "--listen", "0", *flags(*files))
    assert "--tls-key" in refused_start(tmp_path, "--listen", "0", "--tls-cert", certificate)
    assert not (tmp_path / "db").exists()


def test_clients_cannot_reach_the_key_or_the_certificate_in_an_allowed_folder(start, tmp_path):
    server = start(*flags(*certify(tmp_path)), "--allow", tmp_path)
    for sql in ("FROM read_csv('server.key')", "COPY (SELECT 1) TO 'server.crt'"):
        assert "outside the places" in server.psql("-c", sql, check=False).stderr
