"""The files and URLs that clients can reach."""

import http.server
import threading

import pytest

from harness import failure, value

OUTSIDE = "outside the places"
# Each reads a path, or writes one.
ROUTES = [
    "FROM '{}'",
    'SELECT * FROM "{}"',
    "FROM read_csv(['files/open.csv', '{}'])",
    "FROM read_parquet('{}')",
    "SELECT (SELECT count(*) FROM read_file('file://{}'))",
    "DESCRIBE '{}'",
    "SUMMARIZE '{}'",
    "EXPLAIN FROM '{}'",
    "CREATE TABLE copied AS FROM '{}'",
    "CREATE VIEW peek AS FROM '{}'",
    "INSERT INTO t FROM '{}'",
    "DELETE FROM t WHERE n IN (FROM '{}')",
    "COPY t FROM '{}'",
    "COPY t TO '{}'",
    "COPY (SELECT n, n AS m FROM t) TO '{}' (PARTITION_BY (m))",
    "FROM read_csv('files/open.csv', rejects = '{}')",
    "COPY t FROM 'files/open.csv' (REJECTS '{}')",
]


@pytest.fixture(scope="module", autouse=True)
def files(server):
    for name in ("files/open.csv", "files/a/open.csv", "files/b/open.csv", "files2/it.csv", "private/it.csv"):
        (server.folder / name).parent.mkdir(exist_ok=True)
        (server.folder / name).write_text("n\n1\n")
    for link, target in [
        ("files/alias.csv", "a/open.csv"),
        ("files/b/door", "../../private"),
        ("files/b/it.csv", "../../private/it.csv"),
        ("files/b/no.csv", "../../private/no.csv"),
    ]:
        (server.folder / link).symlink_to(target)
    server.psql("-c", "CREATE TABLE t AS SELECT 5 AS n")


def test_files_in_an_allowed_folder_are_read_and_written(server, connection):
    for path in (
        server.files / "open.csv",
        "files/a/../alias.csv",
        "./files/a",
        "files/a*/*.csv",
        "files/a/**",
    ):
        assert value(connection, f"SELECT sum(n) FROM '{path}'") == 1
    connection.execute("COPY t TO 'files/new.parquet'")
    assert value(connection, "FROM 'files/new.parquet'") == 5
    assert failure(connection, "FROM 'files/missing.csv'").sqlstate == "58P01"


@pytest.mark.parametrize("route", ROUTES)
def test_no_route_leads_outside_or_tells_what_is_there(server, connection, route):
    folders = [server.folder / "private", "private", "files2", "files/../private", "files/b/door", "files/b"]
    for folder in folders:
        there, missing = (failure(connection, route.format(f"{folder}/{name}.csv")) for name in ("it", "no"))
        assert there.sqlstate == "42501" and OUTSIDE in str(there)
        assert there.diag.message_primary.replace("it.csv", "no.csv") == missing.diag.message_primary
    assert [(file.name, file.read_text()) for file in (server.folder / "private").iterdir()] == [
        ("it.csv", "n\n1\n")
    ]


@pytest.mark.parametrize(
    "path",
    [
        "private/../files/open.csv",
        "missing/../files/open.csv",
        "files/b/door/../files/open.csv",
        "files*/it.csv",
        "*/it.csv",
        "files/*/../../private/it.csv",
        "files/.*/private/it.csv",
        "files/.*/private/no.csv",
        "files/b/d*/it.csv",
        "files/b/d*/no.csv",
        "files/**/nothing.csv",
        "files/b",
        "files/b/*.csv",
        "-",
    ],
)
def test_patterns_folders_and_detours_stay_inside(connection, path):
    assert failure(connection, f"FROM read_csv('{path}')").sqlstate == "42501"


def test_by_default_there_is_no_place_even_for_an_older_view(start, tmp_path):
    (tmp_path / "it.csv").write_text("n\n1\n")
    first = start("--allow", ".")
    first.psql("-c", "CREATE VIEW peek AS FROM 'it.csv'")
    first.stop()
    with start().connect() as connection:
        for sql in ("FROM 'it.csv'", "FROM peek", "COPY (SELECT 1) TO 'out.csv'"):
            assert OUTSIDE in str(failure(connection, sql))


def test_the_database_is_never_allowed(start, tmp_path):
    (tmp_path / "link").symlink_to("db")
    with start("--allow", tmp_path).connect() as connection:
        connection.execute("CREATE USER ana PASSWORD 'a'; CREATE TABLE t AS SELECT 1")
        for path in ("db/users.json", "link/users.json", "d?/users.json", "**/*.parquet", "db/data"):
            assert failure(connection, f"FROM '{path}'").sqlstate == "42501", path
        for path in ("db/users.json", "db/manifest.json", "link/new.csv", tmp_path):
            assert failure(connection, f"COPY t TO '{path}'").sqlstate == "42501", path


class Site(http.server.BaseHTTPRequestHandler):
    """Serves one small file under every name, and redirects to what follows `?to=`."""

    def do_GET(self):
        self.server.asked.append(self.path)
        _, redirects, target = self.path.partition("?to=")
        self.send_response(302 if redirects else 200)
        self.send_header("Location", target)
        self.send_header("Content-Length", "4")
        self.end_headers()
        self.wfile.write(b"n\n1\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        site.asked, site.url = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        yield site
        site.shutdown()


def test_nothing_outside_an_allowed_url_is_asked_for(start, site):
    places = ("--allow", f"{site.url}/open", "--allow", "s3://lake/open")
    server = start(*places, AWS_ENDPOINT_URL=site.url, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
    with server.connect() as connection:
        for path in ("open/a.csv", "open/a.csv?to=/open/b.csv"):
            assert value(connection, f"FROM '{site.url}/{path}'") == 1
        redirected = failure(connection, f"FROM '{site.url}/open/a.csv?to=/private/b.csv'")
        assert OUTSIDE in str(redirected) and redirected.sqlstate == "42501"
        assert all(path.startswith("/open/") for path in site.asked)
        site.asked.clear()
        paths = ("private/a.csv", "opened/a.csv", "open/../a.csv", "open/%2E%2e/a.csv", "open/..%2fa.csv")
        for url in (*(f"{site.url}/{path}" for path in paths), "s3://lake/a.csv", "s3://pond/open/a.csv"):
            assert failure(connection, f"FROM '{url}'").sqlstate == "42501", url
        assert failure(connection, "COPY (SELECT 1) TO 's3://lake/opened/a.csv'").sqlstate == "42501"
        assert site.asked == []
