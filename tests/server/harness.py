"""`basalt serve` on a free port of loopback, and the clients that reach it."""

import json
import os
import shutil
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

import psycopg
import pytest

ROOT = Path(__file__).parents[2]
BASALT = Path(os.environ.get("BASALT_TEST_BINARY", ROOT / "target/release/basalt")).resolve()
JDBC_DRIVER = Path(os.environ.get("BASALT_TEST_JDBC", "/usr/share/java/postgresql.jar"))
PASSWORD = "quarried-in-1850"
PATIENCE = 60
# A query that runs until it is stopped.
ENDLESS = "SELECT max(n % 7) FROM generate_series(1, 1000000000000) AS s(n)"


def missing(what):
    """Skips the test, except where every client is meant to be installed."""
    (pytest.fail if os.environ.get("BASALT_TEST_CLIENTS") == "all" else pytest.skip)(
        f"{what} is not installed"
    )


def program(name):
    return shutil.which(name) or missing(name)


def wait_until(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.01)
    return found


def environment(**variables):
    """This process's, without what would steer a client or the server. A value of None is left out."""
    own = {name: text for name, text in os.environ.items() if not name.startswith(("PG", "AWS_"))}
    return {name: str(text) for name, text in (own | variables).items() if text is not None}


class Server:
    """Serves `folder / "db"`, with `folder` as its working directory. Keywords are its environment."""

    def __init__(self, folder, *arguments, listen="127.0.0.1:0", password=PASSWORD, **variables):
        self.folder, self.password = folder, password
        self.database, self.files = folder / "db", folder / "files"
        self.log_file = folder / f"{time.monotonic_ns()}.log"
        command = [BASALT, "serve", self.database, "--listen", listen, "--log-format", "json", *arguments]
        variables = {"BASALT_PASSWORD": password, "BASALT_EMULATED_GPUS": "1"} | variables
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, env=environment(**variables), stdin=subprocess.DEVNULL, stderr=log
            )
        self.listening = self.wait_for_event("listening")
        self.port = int(self.listening["address"].rsplit(":", 1)[1])

    def log(self):
        return self.log_file.read_text()

    def events(self, message):
        lines = self.log().split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if event["message"] == message]

    def wait_for_event(self, message):
        wait_until(lambda: self.process.poll() is not None or self.events(message))
        assert self.events(message), self.log()
        return self.events(message)[-1]

    def parameters(self, **changes):
        """For libpq."""
        own = {"host": "127.0.0.1", "port": self.port, "dbname": "basalt", "user": "basalt"}
        return own | {"password": self.password, "connect_timeout": PATIENCE} | changes

    def connect(self, autocommit=True, **parameters):
        return psycopg.connect(autocommit=autocommit, **self.parameters(**parameters))

    def url(self, scheme="postgresql"):
        return f"{scheme}://basalt:{self.password}@127.0.0.1:{self.port}/basalt"

    def client_environment(self, **variables):
        own = {"PGHOST": "127.0.0.1", "PGPORT": self.port, "PGDATABASE": "basalt", "PGUSER": "basalt"}
        return environment(**own | {"PGPASSWORD": self.password} | variables)

    def run(self, name, *arguments, input="", check=True, **variables):
        """Runs a client, such as pgbench, to its end. Keywords are its environment."""
        done = subprocess.run(
            [program(name), *arguments],
            cwd=self.folder,
            env=self.client_environment(**variables),
            input=input,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
            # Without a terminal, a client takes even passwords from its input.
            start_new_session=True,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def psql(self, *arguments, **settings):
        return self.run("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", *arguments, **settings)

    def java(self, source, *arguments, **settings):
        """Runs a Java source file beside this one, whose first argument is a JDBC URL with the password."""
        if not JDBC_DRIVER.exists():
            missing("PostgreSQL's JDBC driver")
        url = f"jdbc:postgresql://127.0.0.1:{self.port}/basalt?user=basalt&password={self.password}"
        source = Path(__file__).parent / source
        return self.run("java", "-ea", "-cp", JDBC_DRIVER, source, url, *arguments, **settings)

    def get(self, path):
        """A page of a server that was started with `--metrics 127.0.0.1:0`."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.listening['metrics']}{path}", timeout=PATIENCE) as answer:
            return answer.read().decode()

    def stop(self):
        """Shuts it down, and returns its exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE)

    def close(self):
        self.process.kill()
        self.process.wait()
        assert not self.events("panic"), self.log()


def refused_start(folder, *arguments, **variables):
    """What `basalt serve` says when it will not start."""
    done = subprocess.run(
        [BASALT, "serve", folder / "db", *arguments],
        env=environment(**{"BASALT_PASSWORD": PASSWORD} | variables),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode in (1, 2) and "listening" not in done.stderr, done.stderr
    return done.stderr


def refused_login(server, **parameters):
    """What libpq says when the server will not let it in."""
    with pytest.raises(psycopg.OperationalError) as refusal:
        server.connect(**parameters)
    return str(refusal.value)


def failure(connection, sql, *parameters, **settings):
    """The error with which a statement fails."""
    with pytest.raises(psycopg.Error) as caught:
        connection.execute(sql, *parameters, **settings)
    return caught.value


def value(connection, sql):
    return connection.execute(sql).fetchone()[0]


def wait_until_running(connection, sql):
    """Waits until some other connection is past planning `sql`."""
    found = "SELECT count(*) FROM basalt_queries WHERE sql = %s AND state <> 'planning'"
    wait_until(lambda: connection.execute(found, [sql]).fetchone()[0])
