"""WASI has no processes or threads. A gate that caught that error would give a false verdict."""

import asyncio
import concurrent.futures.thread  # It and asyncio must be imported before there is an `os.fork`.
import multiprocessing
import os
import platform
import subprocess
import threading
from collections.abc import Callable
from typing import NoReturn

import ending

STARTERS = """
    system popen pipe fork forkpty posix_spawn posix_spawnp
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
    for owner, method, refuse in (
        (subprocess.Popen, "__init__", refusal("subprocess")),
        (multiprocessing.process.BaseProcess, "start", refusal("multiprocessing")),
        (concurrent.futures.ProcessPoolExecutor, "__init__", refusal("ProcessPoolExecutor")),
        (threading.Thread, "start", refusal("threading", "thread")),
    ):
        setattr(owner, method, refuse)
    # An event loop opens sockets only so that another thread can wake it.
    for name in ("_make_self_pipe", "_close_self_pipe", "_write_to_self"):
        setattr(asyncio.SelectorEventLoop, name, lambda _loop: None)
