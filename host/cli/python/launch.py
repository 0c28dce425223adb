"""Runs what the command line names as `__main__`, and works out its exit code."""

import builtins
import importlib.util
import os
import runpy
import sys
import warnings
from pathlib import Path
from types import CodeType, ModuleType
from zoneinfo import ZoneInfoNotFoundError

import ending
import options
import search


def run(words: list[str]) -> int:
    try:
        start(options.parse(words))
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        report(error)
        if search.is_for_agent():
            return 1
        ending.fault(
            ending.NOT_FOUND,
            f"the sandbox has no module {error.name!r}. "
            "A script can import the standard library, what is beside it in a skill, "
            "and the packages of `lockgate plugin install python3 --with PACKAGE`.",
        )
    except ZoneInfoNotFoundError as error:
        report(error)
        ending.fault(ending.NOT_FOUND, "the sandbox has no time zones. Use datetime.timezone.")
    except BaseException as error:
        report(error)
        return 1
    return 0


def start(line: options.Options) -> None:
    if answer := options.answer(line):
        print(answer)
        return
    try:
        os.chdir(os.environ.get("PWD", "/"))
    except OSError as error:
        ending.fault(ending.CANNOT_RUN, f"cannot work in $PWD: {error}")
    sys.orig_argv, sys.argv = sys.argv, line.argv
    warnings._processoptions(line.values("-W"))  # type: ignore[attr-defined]
    search.prepend(import_folders(line))
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if modules := line.values("-m"):
        if importlib.util.find_spec(modules[0]) is None:
            raise ModuleNotFoundError(f"No module named {modules[0]!r}", name=modules[0])
        runpy._run_module_as_main(modules[0])  # type: ignore[attr-defined]
        return
    code = compiled(line)
    if not line.values("-c"):
        main.__file__ = code.co_filename
    exec(code, vars(main))


def script(line: options.Options) -> Path | None:
    return None if line.argv[0] in ("-c", "-m", "-", "") else Path(line.argv[0]).absolute()


def import_folders(line: options.Options) -> list[str]:
    path = script(line)
    own = [] if line.values("-I", "-P") else [str(path.resolve().parent) if path else "."]
    named = "" if line.values("-I", "-E") else os.environ.get("PYTHONPATH", "")
    return own + [folder for folder in named.split(":") if folder]


def compiled(line: options.Options) -> CodeType:
    source: str | bytes
    try:
        if path := script(line):
            name, source = str(path), path.read_bytes()
        elif texts := line.values("-c"):
            name, source = "<string>", texts[0]
        else:
            name, source = "<stdin>", sys.stdin.buffer.read()
        return compile(source, name, "exec", optimize=min(len(line.values("-O")), 2))
    except OSError as error:
        ending.fault(ending.NOT_FOUND, f"cannot open {line.argv[0]!r}: {error.strerror}")
    except SyntaxError as error:
        if search.is_for_agent():
            raise
        report(error)
        ending.fault(ending.CANNOT_RUN, "the script has a syntax error.")


def report(error: BaseException) -> None:
    """Prints the traceback, less the frames of this file."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)
