"""Points Python's editable installs at the copy that a native command runs in.

They name the real directory, so tests would run the user's code and not the agent's.
"""

import os
import sys
from pathlib import Path

REAL, COPY = Path(os.environ["LOCKGATE_REAL"]), Path(os.environ["LOCKGATE_COPY"])


def moved(entry: str) -> str:
    path = Path(entry).resolve()
    is_installed = "site-packages" in path.parts or Path(sys.base_prefix).resolve() in path.parents
    if not entry or is_installed or REAL not in (path, *path.parents):
        return entry
    return str(COPY / path.relative_to(REAL))


sys.path[:] = map(moved, sys.path)
# setuptools keeps the folders of some projects in a module of their own.
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        module.MAPPING.update({key: moved(path) for key, path in module.MAPPING.items()})
        for paths in module.NAMESPACES.values():
            paths[:] = map(moved, paths)
