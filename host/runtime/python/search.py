"""The import path. Only the agent's own commands import from where an agent can write."""

import os
import sys
from importlib.machinery import BuiltinImporter, FrozenImporter
from pathlib import Path

READ_ONLY = ("/skills", "/script")


def prepend(folders: list[str]) -> None:
    """Puts those of `folders` that this caller may import from before the standard library."""
    paths = [Path(folder).resolve() for folder in folders]
    if os.environ.get("LOCKGATE_AGENT") != "1":
        paths = [path for path in paths if any(map(path.is_relative_to, READ_ONLY))]
    sys.path[:0] = map(str, paths)
    for path in paths:
        uncover(path)


def uncover(folder: Path) -> None:
    """Forgets each preloaded module that would hide one of the same name in `folder`."""
    names = {file.stem for file in folder.glob("*.py")}
    names |= {file.parent.name for file in folder.glob("*/__init__.py")}
    for name in names & sys.modules.keys():
        if not (BuiltinImporter.find_spec(name) or FrozenImporter.find_spec(name)):
            for loaded in [key for key in sys.modules if key.partition(".")[0] == name]:
                del sys.modules[loaded]
