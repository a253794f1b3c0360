"""A cluster on loopback, which every Basalt started meanwhile uses."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def cluster(binary: Path, count: int, split_rows: int) -> Iterator[None]:
    with ExitStack() as stack:
        os.environ["BASALT_CLUSTER_SECRET"] = secrets.token_hex()
        environment = {"BASALT_EMULATED_GPUS": "1", **os.environ}
        addresses = []
        for _ in range(count):
            command: list[str | Path] = [binary, "worker", "--listen=127.0.0.1:0", "--log-format=json"]
            worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, env=environment))
            stack.callback(worker.kill)
            assert worker.stderr
            event = next((line for line in worker.stderr if b'"listening"' in line), None)
            addresses.append(
                json.loads(event)["address"] if event else sys.exit("error: a worker did not start")
            )
            # Unread, the log would fill its pipe and stop the worker.
            worker.stderr.close()
        os.environ.update(BASALT_WORKERS=",".join(addresses), BASALT_SPLIT_ROWS=str(split_rows))
        yield
