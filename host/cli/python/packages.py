"""The packages of `plugin install python3 --with`, served from memory as the library is."""

import importlib
import importlib.metadata
import io
import sys
import zipfile
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.resources.abc import Traversable, TraversableResources
from pathlib import Path
from types import ModuleType

import library

ROOT = "/site-packages"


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


def preload(package: importlib.metadata.Distribution) -> None:
    """Imports a package's modules now, so that no call has to compile them."""
    files = [Path(line.split(",")[0]) for line in (package.read_text("RECORD") or "").splitlines()]
    names = {file.parts[0].removesuffix(".py") for file in files if file.suffix == ".py"}
    failures: list[str] = []
    for name in sorted(name for name in names if name.isidentifier() and name[0] != "_"):
        try:
            importlib.import_module(name)
            return
        except Exception as error:
            failures.append(f"{name}: {error!r}")
    if failures or any(file.suffix == ".so" for file in files):
        raise ImportError(
            f"{package.name} does not work in the sandbox, which runs only pure Python. "
            + " ".join(failures)
        )


def keep() -> None:
    archive = Path(__file__).with_name("packages.zip")
    if archive.exists():
        finder = Finder(archive.read_bytes())
        sys.meta_path.append(finder)
        for package in finder.find_distributions():
            preload(package)
