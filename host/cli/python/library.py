"""The standard library, served from memory, since its files are there only at build time."""

import importlib
import importlib.abc
import importlib.util
import sys
import zlib
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

ROOT = "/python"

# They need a screen, a terminal or pip.
LEFT_OUT = {"curses", "ensurepip", "idlelib", "tkinter", "turtledemo", "venv"}

# Ready in every call. Any other module is compiled when a script imports it.
PRELOADED = """
    _strptime argparse base64 configparser csv dataclasses datetime decimal difflib
    encodings.ascii encodings.latin_1 encodings.utf_8_sig fileinput glob hashlib html.parser json
    logging pathlib pprint shlex shutil statistics string tempfile textwrap tomllib traceback
    unittest urllib.parse uuid xml.etree.ElementTree
"""

sources: dict[str, bytes] = {}


class Loader(importlib.abc.SourceLoader):
    def __init__(self, path: str) -> None:
        self.path = path

    def get_filename(self, fullname: str) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        if path not in sources:
            raise FileNotFoundError(path)
        return zlib.decompress(sources[path])


class Finder(importlib.abc.PathEntryFinder):
    """Stands for one folder under `ROOT`, so the library has its usual place in `sys.path`."""

    def __init__(self, folder: str) -> None:
        if not Path(folder).is_relative_to(ROOT):
            raise ImportError(folder)
        self.folder = folder

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = f"{self.folder}/{fullname.rpartition('.')[2]}"
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if path in sources:
                return importlib.util.spec_from_file_location(fullname, path, loader=Loader(path))
        return None


def from_source(loader: SourceFileLoader, _name: str) -> CodeType:
    return compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True)


def keep() -> None:
    """Reads the library in, and makes it all that can be imported."""
    for path in Path(ROOT).rglob("*.py"):
        if path.relative_to(ROOT).parts[0] not in LEFT_OUT:
            sources[str(path)] = zlib.compress(path.read_bytes(), level=1)
    sys.path[:] = [ROOT]
    sys.path_hooks.insert(0, Finder)
    sys.path_importer_cache.clear()
    # Stored bytecode could say anything, so none is read. py_compile needs somewhere to write.
    sys.dont_write_bytecode = True
    sys.pycache_prefix = "/tmp/pycache"
    SourceFileLoader.get_code = from_source  # type: ignore[assignment, method-assign]
    for name in PRELOADED.split():
        importlib.import_module(name)
