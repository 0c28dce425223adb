"""The import path. Only the agent's own commands import from where an agent can write."""

import os
import sys
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from pathlib import Path

import ending

READ_ONLY = ("/skills", "/script")


def is_for_agent() -> bool:
    return os.environ.get("LOCKGATE_AGENT") == "1"


class Withheld:
    """The last finder. A script that caught the ImportError would give a false verdict."""

    def __init__(self, folders: list[Path]) -> None:
        self.folders = list(map(str, folders))

    def find_spec(self, name: str, parent: object, _target: object = None) -> None:
        if parent is None and PathFinder.find_spec(name, self.folders):
            ending.fault(
                ending.NOT_FOUND,
                f"the sandbox has no module {name!r}, but for one that an agent may have written. "
                "To run the agent's code, put LOCKGATE_AGENT=1 before the command.",
            )


def prepend(folders: list[str]) -> None:
    """Puts those of `folders` that this caller may import from before the standard library."""
    paths = [Path(folder).resolve() for folder in folders]
    if not is_for_agent():
        withheld = [path for path in paths if not any(map(path.is_relative_to, READ_ONLY))]
        paths = [path for path in paths if path not in withheld]
        sys.meta_path.append(Withheld(withheld))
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
