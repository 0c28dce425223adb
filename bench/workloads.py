"""Writes what the benchmark runs, under the current folder."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from measure import Command

SOURCES = Path(__file__).resolve().parent
OUTPUT = "ok\n## Summary\n## Risks\n## Tests\n"
SHELL_GATE = "#!/bin/sh\n" + "".join(
    f"grep -q '^{line}' \"$1\" || exit 1\n" for line in OUTPUT.splitlines()
)
IGNORED = """__pycache__/ *.py[cod] *.so *.egg-info/ /build/ /dist/ .venv/ .tox/ .coverage
    .coverage.* htmlcov/ .mypy_cache/ .pytest_cache/ *.log *.swp .DS_Store docs/_build/"""
EMPTY = "---\n---\n"


def put(path: str, content: str | bytes) -> Path:
    file = Path(path).resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    file.chmod(0o755)
    return file


@cache
def compiled_gate(*flags: str) -> bytes:
    command = ["clang", *flags, "-O2", "-Wl,--strip-all", "-o", "built", str(SOURCES / "gate.c")]
    subprocess.run(command, check=True)
    return Path("built").read_bytes()


def wasm_gate() -> tuple[str, bytes]:
    return "wasm", compiled_gate("--target=wasm32-wasi", "--sysroot=/usr")


def shell_gate() -> tuple[str, bytes]:
    return "sh", SHELL_GATE.encode()


def assembly(name: str) -> Command:
    put(f"{name}/ASSEMBLY.md", f"{EMPTY}A benchmark.\n")
    put(f"{name}/flows/main/FLOW.md", "---\ndescription: A benchmark\n---\n")
    return [os.environ["LOCKGATE"], "run", "start", f"./{name}/main", "go", "--quiet"]


def chain(stages: int, gate: tuple[str, bytes], gates: int = 1, repeats: int = 0) -> Command:
    """Stages whose scripted agent writes once. With `repeats`, all but the last are in a loop."""
    name = f"chain-{stages}-{gate[0]}-{gates}-{repeats}"
    if repeats:
        put(f"{name}/flows/main/0-loop/LOOP.md", f"---\nrepeat: {repeats}\n---\n")
    for stage in range(1, stages + 1):
        folder = f"{name}/flows/main/{'0-loop/' if repeats and stage < stages else ''}{stage}-work"
        put(f"{folder}/STAGE.md", f"{EMPTY}Write.\n")
        for number in range(gates):
            put(f"{folder}/gate/{number}.{gate[0]}", gate[1])
    arguments = {"path": "$OUTPUT", "content": OUTPUT}
    write = [{"type": "toolCall", "id": "1", "name": "write", "arguments": arguments}]
    script = put(f"{name}.json", json.dumps([write, "Done."] * (stages + repeats)))
    return [*assembly(name), "--script", script]


def program(name: str, script: str) -> Command:
    put(f"{name}/flows/main/1-work/STAGE.md", EMPTY)
    put(f"{name}/flows/main/1-work/stage.sh", f"#!/bin/sh\n{script}\n")
    return assembly(name)


def crowd() -> Command:
    """A fan-out of 32 agents, each of which may call the subflow `leaf`."""
    items = json.dumps({"items": [{"id": f"i{number}", "input": {}} for number in range(32)]})
    command = program("crowd", f"echo '{items}' > $OUTPUT")
    put("crowd/flows/main/1-work/schema.json", "{}")
    keys = "items: items\nsubflow: lead\nwidth: 32\nmax-items: 32"
    put("crowd/flows/main/2-each/FANOUT.md", f"---\n{keys}\n---\n")
    put("crowd/flows/main/3-end/STAGE.md", EMPTY)
    put("crowd/flows/main/3-end/stage.sh", "#!/bin/sh\necho ok > $OUTPUT\n")
    for flow, task in [("lead", "Call your helpers."), ("lead/subflows/leaf", "Write.")]:
        put(f"crowd/subflows/{flow}/FLOW.md", "---\ndescription: A helper\n---\n")
        put(f"crowd/subflows/{flow}/1-work.md", f"{EMPTY}{task}\n")
    return command


def abreast(agents: int) -> Command:
    """That many agents at once, in groups of 32, which is as wide as a `PARALLEL` can be."""
    put("abreast/flows/main/1-all/PARALLEL.md", EMPTY)
    for number in range(agents):
        group = f"abreast/flows/main/1-all/group{number // 32}"
        put(f"{group}/1-some/PARALLEL.md", EMPTY)
        put(f"{group}/1-some/agent{number}.md", f"{EMPTY}Write.\n")
        put(f"{group}/2-end/STAGE.md", EMPTY)
        put(f"{group}/2-end/stage.sh", "#!/bin/sh\necho ok > $OUTPUT\n")
    put("abreast/flows/main/2-end/STAGE.md", EMPTY)
    put("abreast/flows/main/2-end/stage.sh", "#!/bin/sh\necho ok > $OUTPUT\n")
    return assembly("abreast")


def talk(turns: int) -> Command:
    """One agent, whose instruction tells the server how many turns to take."""
    return agent(f"talk-{turns}", f"Take {turns} turns.")


def agent(name: str, task: str) -> Command:
    put(f"{name}/flows/main/1-work.md", f"{EMPTY}{task}\n")
    return assembly(name)


def tool_call(name: str, tool: str, arguments: dict[str, str]) -> Command:
    """One scripted agent, which calls `tool` once."""
    write = {"path": "$OUTPUT", "content": "ok"}
    calls = [("1", tool, arguments), ("2", "write", write)]
    reply = [
        {"type": "toolCall", "id": n, "name": it, "arguments": given} for n, it, given in calls
    ]
    return [*agent(name, "Look."), "--script", put(f"{name}.json", json.dumps([reply, "Done."]))]


def json_chain(stages: int, has_schema: bool) -> Command:
    """Stages whose scripted agent writes a short list as JSON."""
    name = f"json-{stages}-{has_schema}"
    finding = {
        "properties": {"file": {"type": "string"}, "line": {"type": "integer", "minimum": 1}}
    }
    schema = {"required": ["findings"], "properties": {"findings": {"items": finding}}}
    for stage in range(1, stages + 1):
        put(f"{name}/flows/main/{stage}-work/STAGE.md", f"{EMPTY}Write.\n")
        if has_schema:
            own = {**schema, "description": f"The findings of stage {stage}"}
            put(f"{name}/flows/main/{stage}-work/schema.json", json.dumps(own))
    output = json.dumps({"findings": [{"file": "a.py", "line": n + 1} for n in range(10)]})
    arguments = {"path": "$OUTPUT", "content": output}
    write = [{"type": "toolCall", "id": "1", "name": "write", "arguments": arguments}]
    return [*assembly(name), "--script", put(f"{name}.json", json.dumps([write, "Done."] * stages))]


def real_tree() -> str:
    """A git repository of about 5,000 real files."""
    return tree_of("tree", "django==5.2", "sympy==1.14.0")


def large_tree() -> str:
    """A git repository of about 30,000 real files."""
    return tree_of(
        "large-tree", "ansible==11.5.0", "django==5.2", "sympy==1.14.0", "botocore==1.38.0"
    )


@cache
def tree_of(name: str, *packages: str) -> str:
    """Packages from PyPI in one commit, with the ignore rules of a Python project."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--disable-pip-version-check", "--target", name, *packages], check=True)
    put(f"{name}/.gitignore", "\n".join(IGNORED.split()))
    commit(name)
    return name


def commit(folder: str) -> None:
    git = ["git", "-C", folder, "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for words in (["init", "-q"], ["add", "-Af"], ["commit", "-qm", "Start"]):
        subprocess.run([*git, "-c", "gc.auto=0", *words], check=True)


def repository(name: str, files: int, content: str) -> str:
    """A git repository with 100 files to a folder."""
    for number in range(files):
        put(f"{name}/d{number // 100}/f{number}.txt", content)
    for words in (["init", "-q"], ["add", "-A"]):
        subprocess.run(["git", "-C", name, *words], check=True)
    return name
