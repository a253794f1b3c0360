"""The protocol by hand, for what no real client would send."""

import base64
import hashlib
import hmac
import socket
import struct

from harness import PATIENCE

PROTOCOL_3 = 3 << 16
TLS_REQUEST = struct.pack("!ii", 8, 80877103)
CANCEL_CODE = 80877102


def sized(body):
    return struct.pack("!i", len(body) + 4) + body


def startup(**parameters):
    pairs = "".join(f"{name}\0{value}\0" for name, value in parameters.items())
    return sized(struct.pack("!i", PROTOCOL_3) + pairs.encode() + b"\0")


def fields(error):
    """Of an ErrorResponse: `C` is its SQLSTATE, and `M` its message."""
    return {field[0]: field[1:] for field in error.decode().split("\0") if field}


class Raw:
    def __init__(self, server):
        self.socket = socket.create_connection(("127.0.0.1", server.port), PATIENCE)
        self.reader = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def receive(self):
        """A message's tag and body, or None if the server has closed the connection."""
        try:
            head = self.reader.read(5)
        except ConnectionResetError:
            return None
        return (head[:1], self.reader.read(struct.unpack("!i", head[1:])[0] - 4)) if head else None

    def fatal(self):
        """The fields of the error with which the server ends the connection."""
        while (message := self.receive())[0] != b"E":
            pass
        assert self.receive() is None
        return fields(message[1])

    def challenge(self, user):
        """Starts SCRAM, as in RFC 5802. Returns the server's nonce `r`, salt `s` and iterations `i`."""
        self.send(startup(user=user, database="basalt"))
        assert self.receive() == (b"R", b"\0\0\0\x0aSCRAM-SHA-256\0\0")
        self.send(b"p" + sized(b"SCRAM-SHA-256\0" + struct.pack("!i", 13) + b"n,,n=,r=nonce"))
        self.server_first = self.receive()[1][4:].decode()
        return dict(part.split("=", 1) for part in self.server_first.split(","))

    def prove(self, challenge, password):
        salt, last = base64.b64decode(challenge["s"]), f"c=biws,r={challenge['r']}"
        salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, int(challenge["i"]))
        key = hmac.digest(salted, b"Client Key", "sha256")
        said = f"n=,r=nonce,{self.server_first},{last}".encode()
        signature = hmac.digest(hashlib.sha256(key).digest(), said, "sha256")
        proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))
        self.send(b"p" + sized(last.encode() + b",p=" + proof))

    def log_in(self, password, user="basalt"):
        """Returns the body of BackendKeyData."""
        self.prove(self.challenge(user), password)
        messages = dict(iter(self.receive, (b"Z", b"I")))
        return messages[b"K"]
