"""Points Python's editable installs at the copy that a native command runs in.

They name the real directory, so tests would run the user's code and not the agent's.
"""

import os
import sys

HERE = os.path.dirname(__file__)  # noqa: PTH120 (importing pathlib would slow every start)
REAL, COPY = (os.readlink(f"{HERE}/{name}") for name in ("real", "copy"))  # noqa: PTH115


def is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def moved(entry: str) -> str:
    # Where the real path is itself a link to the copy, only the path as written shows it.
    path = entry if is_under(entry, REAL) else os.path.realpath(entry)
    is_installed = "/site-packages" in path or is_under(path, os.path.realpath(sys.base_prefix))
    if not entry or is_installed or not is_under(path, REAL) or is_under(path, COPY):
        return entry
    return COPY + path[len(REAL) :]


sys.path[:] = map(moved, sys.path)
# setuptools keeps the folders of some projects in a module of their own.
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        module.MAPPING.update({key: moved(path) for key, path in module.MAPPING.items()})
        for paths in module.NAMESPACES.values():
            paths[:] = map(moved, paths)
