"""How the interpreter ends: what it flushes, and which code the host sees."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

from wit_world.imports import exit as wasi_exit

# The host takes these two as a fault, and never as a verdict.
CANNOT_RUN = 126
NOT_FOUND = 127


def leave(code: int) -> NoReturn:
    """Exits at once. The exit of libc would turn every failing code into 1."""
    wasi_exit.exit_with_code(code & 0xFF)
    raise AssertionError("the host ends the guest")


def fault(code: int, cause: str) -> NoReturn:
    """Ends a script that cannot run here, in a way that it cannot catch."""
    flush()
    with suppress(OSError):
        os.write(2, f"python3: {cause}\n".encode(errors="backslashreplace"))
    leave(code)


def finish(code: int) -> NoReturn:
    """Does what CPython does after the script's last line."""
    atexit._run_exitfuncs()
    flush()  # The collector may close a file before the buffer that wraps it.
    sys.modules.pop("__main__", None)
    gc.collect()
    flush()
    leave(code)


def flush() -> None:
    files = [found for found in gc.get_objects() if issubclass(type(found), io.IOBase)]
    for file in (*files, sys.stdout, sys.stderr):
        with suppress(Exception):
            file.flush()
