"""WASI has no processes or threads. A gate that caught that error would give a false verdict."""

import os
import platform
import subprocess
import threading
from collections.abc import Callable
from typing import NoReturn

import ending

STARTERS = """
    system popen fork forkpty posix_spawn posix_spawnp
    execl execle execlp execlpe execv execve execvp execvpe
    spawnl spawnle spawnlp spawnlpe spawnv spawnve spawnvp spawnvpe
"""


def refusal(name: str, thing: str = "process") -> Callable[..., NoReturn]:
    def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
        ending.fault(ending.CANNOT_RUN, f"{name} cannot start a {thing} in the sandbox.")

    return refuse


def forbid() -> None:
    # This asks `uname` once, does without, and keeps its answer.
    platform.platform()
    for name in STARTERS.split():
        setattr(os, name, refusal(f"os.{name}"))
    # The library calls this wherever it sees `os.fork`.
    os.register_at_fork = lambda **_hooks: None
    subprocess.Popen.__init__ = refusal("subprocess")  # type: ignore[method-assign]
    threading.Thread.start = refusal("threading", "thread")  # type: ignore[method-assign]
