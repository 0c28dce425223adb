"""The rows of batches, on one machine and on Temporal."""

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import workloads
from measure import Command, once, side_by_side
from rows import faster, row
from serving import served
from workloads import put


def items(count: int) -> Command:
    """A file of that many items, and the flag that names its results."""
    lines = "".join(json.dumps({"id": n, "request": f"Item {n}"}) + "\n" for n in range(count))
    return [put(f"{count}.jsonl", lines), "--out", f"{count}-results.jsonl"]


def start_over() -> None:
    for results in Path().glob("*-results.jsonl"):
        results.unlink()


def batch() -> None:
    lockgate, _, _, target, *_ = workloads.agent("item", "Do it.")
    run: Command = [lockgate, "batch", "run", target, "--jobs", "64", "--quiet"]
    each = 'seq 1000 | xargs -P 64 -I {} "$0" run start "$1" "Item {}" --quiet'
    loop: Command = ["sh", "-c", each, lockgate, target]
    commands = ([*run, *items(1000)], [*run, *items(10_000)], loop)
    with served("instant"):
        small, large, peer = side_by_side(*commands, rounds=3, before=start_over)
    faster("A batch of 1,000 items", small.ms, "a loop of `run start`", peer.ms, 5)
    ratio = large.ms / small.ms
    is_met = ratio <= 11 and large.peak_mib < 300
    found = f"{ratio:.3g}× as long"
    row("A batch of 10,000 items", large, f"1,000: {small}", found, "≤ 11×, 300 MiB", is_met)


@contextmanager
def running(*command: str) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


@contextmanager
def temporal_server() -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    os.environ["TEMPORAL_ADDRESS"] = f"127.0.0.1:{port}"
    flags = ["--headless", "--ip", "127.0.0.1", "--port", port, "--db-filename", "temporal.db"]
    with running("temporal", "server", "start-dev", *flags):
        for _ in range(300):
            if not subprocess.run(["temporal", "workflow", "list"], capture_output=True).returncode:
                break
            time.sleep(0.1)
        yield


def workers() -> None:
    program = os.environ["LOCKGATE_TEMPORAL"]
    target = workloads.agent("item", "Do it.")[3]
    submit: Command = [program, "submit", target, *items(240), "--store", "store"]
    once([os.environ["LOCKGATE"], "plugin", "warm"])
    times = []
    with served("patient"), temporal_server(), ExitStack() as started:
        for more in (1, 2):
            for _ in range(more):
                started.enter_context(running(program, "worker", "--store", "store"))
            start_over()
            times.append(once(submit).ms)
    faster("240 items on three workers", times[1], "on one", times[0], 2.5)
