"""The packages of `plugin install python3 --with`, served from memory as the library is."""

import contextlib
import importlib.metadata
import io
import marshal
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.resources.abc import Traversable, TraversableResources
from pathlib import Path
from types import CodeType, ModuleType

import library

ROOT = "/site-packages"

compiled: dict[str, bytes] = {}


class Resources(TraversableResources):
    def __init__(self, folder: zipfile.Path) -> None:
        self.folder = folder

    def files(self) -> Traversable:
        return self.folder


class Loader(library.Loader):
    def __init__(self, file: zipfile.Path) -> None:
        super().__init__(f"{ROOT}/{file.at}")
        self.file = file

    def get_data(self, path: str) -> bytes:
        return zipfile.Path(self.file.root, path.removeprefix(f"{ROOT}/")).read_bytes()

    def get_code(self, fullname: str) -> CodeType | None:
        if self.path not in compiled:
            return super().get_code(fullname)
        code: CodeType = marshal.loads(zlib.decompress(compiled[self.path]))
        return code

    def get_resource_reader(self, _name: str) -> TraversableResources:
        return Resources(zipfile.Path(self.file.root, self.file.at.removesuffix(self.file.name)))


class Finder(importlib.metadata.DistributionFinder):
    """It comes after the standard library, and after what a script's own folder has."""

    def __init__(self, archive: bytes) -> None:
        self.top = zipfile.Path(io.BytesIO(archive))

    def find_spec(
        self, fullname: str, path: object = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        files = (self.top / f"{stem}/__init__.py", self.top / f"{stem}.py")
        file = next((file for file in files if file.exists()), None)
        is_package = file is None or file.name == "__init__.py"
        if file is None and not (self.top / stem).is_dir():
            return None
        loader = Loader(file) if file else None
        spec = ModuleSpec(fullname, loader, origin=loader.path if loader else None)
        spec.has_location = loader is not None
        spec.submodule_search_locations = [f"{ROOT}/{stem}"] if is_package else None
        return spec

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[importlib.metadata.Distribution]:
        wanted = plain(context.name) if context and context.name else None
        for folder in self.top.iterdir():
            name = plain(folder.name.partition("-")[0])
            if folder.name.endswith(".dist-info") and wanted in (None, name):
                yield importlib.metadata.PathDistribution(folder)


def plain(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def keep() -> None:
    """Compiles the packages, and runs nothing of theirs: a build can write to the host's files."""
    archive = Path(__file__).with_name("packages.zip")
    if not archive.exists():
        return
    finder = Finder(archive.read_bytes())
    sys.meta_path.append(finder)
    for name in finder.top.root.namelist():
        if name.endswith(".py"):
            # A file that does not compile says so if it is ever imported.
            with (
                contextlib.suppress(SyntaxError, ValueError),
                warnings.catch_warnings(action="ignore"),
            ):
                path = f"{ROOT}/{name}"
                code = compile(finder.top.root.read(name), path, "exec", dont_inherit=True)
                compiled[path] = zlib.compress(marshal.dumps(code), level=1)
