"""The model server, and the peer that is pointed at it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from measure import Command, once
from workloads import SOURCES

# Codex would otherwise spend time on requests that are no part of the work.
OFFLINE_CODEX = [
    "analytics.enabled=false",
    "check_for_update_on_startup=false",
    "features.plugins=false",
]


@contextmanager
def served(model: str, plugin: str = "openai") -> Iterator[IO[bytes]]:
    """Makes `model`, on a server of its own, the default intelligence. Yields what that prints."""
    command = [sys.executable, str(SOURCES / "model_server.py"), model]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
            settings = [
                "--provider",
                "mock",
                "--model",
                model,
                "--base-url",
                url,
                "--plugin",
                plugin,
            ]
            os.environ["MODEL_URL"] = url
            once([os.environ["LOCKGATE"], "intelligence", "set", "default", *settings])
            yield server.stdout
        finally:
            server.kill()


def codex(task: str, folder: str) -> Command:
    """`codex exec` in its own sandbox, on the server that is running."""
    provider = f'{{name="mock", base_url="{os.environ["MODEL_URL"]}", wire_api="responses"}}'
    settings = ["model_provider=mock", f"model_providers.mock={provider}"]
    Path("codex").mkdir(exist_ok=True)
    os.environ["CODEX_HOME"] = str(Path("codex").resolve())
    options = ["--sandbox", "workspace-write", "--model", "coder", "--cd", folder]
    options += [word for setting in [*settings, *OFFLINE_CODEX] for word in ("-c", setting)]
    return [os.environ["CODEX"], "exec", *options, task]
