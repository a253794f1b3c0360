"""Fixtures for the server's tests. `harness.py` has what they give."""

import pytest

from harness import Server


@pytest.fixture
def start(tmp_path):
    """Starts servers for one test: `start("--max-connections", "2")`. They share one database."""
    servers = []

    def start(*arguments, **settings):
        servers.append(Server(tmp_path, *arguments, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that the tests of one file share. Its clients may use the files in `server.files`."""
    folder = tmp_path_factory.mktemp("server")
    (folder / "files").mkdir()
    server = Server(folder, "--allow", folder / "files")
    yield server
    server.close()


@pytest.fixture
def connection(server):
    """A psycopg connection to the shared server, in autocommit."""
    with server.connect() as connection:
        yield connection
