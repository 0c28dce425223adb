"""Prints each added package that cannot be imported. It runs in the sandbox, as a gate would."""

import importlib
import importlib.metadata
from pathlib import Path


def problem_of(package: importlib.metadata.Distribution) -> str | None:
    files = [Path(line.split(",")[0]) for line in (package.read_text("RECORD") or "").splitlines()]
    names = {file.parts[0].removesuffix(".py") for file in files if file.suffix == ".py"}
    problem = "it is native code" if any(file.suffix == ".so" for file in files) else None
    for name in sorted(name for name in names if name.isidentifier() and name[0] != "_"):
        try:
            importlib.import_module(name)
            return None
        except Exception as error:
            problem = str(error).strip().partition("\n")[0]
    return problem


problems = {package.name: problem_of(package) for package in importlib.metadata.distributions()}
raise SystemExit("\n".join(f"  {name}: {why}" for name, why in problems.items() if why) or 0)
