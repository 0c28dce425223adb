"""Prints Lockgate's costs beside its peers', as the rows of a Markdown table."""

import json
import os
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import workloads
from batches import batch, workers
from measure import Command, side_by_side, spelt
from rows import faster, row, within
from serving import served
from trees import diff, find, native, search, shell
from workloads import SOURCES, chain, program, put, repository, shell_gate, wasm_gate


def confined(command: Command) -> Command:
    return ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", *command]


def langgraph(nodes: int = 20, runs: int = 1, saver: str = "sqlite") -> Command:
    return [sys.executable, SOURCES / "langgraph_chain.py", str(nodes), str(runs), saver]


def per_call(gate: tuple[str, bytes]) -> float:
    """What 1,000 more calls add to a run of 100 stages, each."""
    few, many = side_by_side(chain(2, gate, 1, 99), chain(2, gate, 11, 99))
    return (many.ms - few.ms) / 1000


def gates() -> None:
    output = put("output.txt", workloads.OUTPUT)
    native = [put("native-gate", workloads.compiled_gate()), output]
    script: Command = ["sh", put("gate.sh", workloads.SHELL_GATE), output]
    peers = side_by_side(confined(native), confined(script), script, rounds=101)
    faster("A compiled gate's call", per_call(wasm_gate()), "bubblewrap", peers[0].ms, 40)
    shell = per_call(shell_gate())
    faster("A shell gate's call", shell, "bubblewrap", peers[1].ms, 12)
    faster("A shell gate's call", shell, "bare `sh`", peers[2].ms, 6)


def stages() -> None:
    ours = [chain(length, wasm_gate()) for length in (20, 220)]
    theirs = [langgraph(nodes, 50, saver) for saver in ("sqlite", "memory") for nodes in (1, 21)]
    short, long, sqlite, *chains = side_by_side(*ours, langgraph(), *theirs)
    on_disk, in_memory = ((chains[at + 1].ms - chains[at].ms) / 1000 for at in (0, 2))
    peer = f"LangGraph ({spelt(in_memory)} in memory) on SQLite"
    faster("One more stage", (long.ms - short.ms) / 200, peer, on_disk, 2)
    ratio = sqlite.ms / short.ms
    is_met = ratio >= 25 and short.peak_mib < sqlite.peak_mib
    row(
        "A process of 20 stages",
        short,
        f"LangGraph: {sqlite}",
        f"{ratio:.3g}× faster",
        "25× faster, smaller",
        is_met,
    )


def first() -> None:
    def empty_cache() -> None:
        shutil.rmtree("cache", ignore_errors=True)

    ours, peer = side_by_side(chain(20, shell_gate()), langgraph(), rounds=3, before=empty_cache)
    within("The first run ever", ours.ms, "LangGraph", peer.ms, 1)


def crowd() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rounds = 3
    with served("crowd"):
        [ours] = side_by_side([*workloads.crowd(), "--max-agents", "1056"], rounds=rounds)
    # To its lead, a helper that fails is only a tool's result.
    for run in sorted(Path("home/runs").iterdir())[-rounds:]:
        ends = [record.read_text().splitlines()[-1] for record in run.rglob("record.jsonl")]
        if [json.loads(end)["cause"] for end in ends] != ["success"] * (1 + 32 + 1024):
            raise SystemExit("not every agent succeeded")
    # A lead's two turns, with its helpers' two between them.
    ratio = ours.ms / 4000
    is_met = ratio <= 1.5 and ours.peak_mib < 1024
    found = f"{ratio:.3g}× as long"
    row("1,024 agents at once", ours, "the server's waiting: 4 s", found, "≤ 1.5×, 1 GiB", is_met)


def limit() -> None:
    with served("rationed"):
        [ours] = side_by_side(workloads.abreast(64), rounds=1, before=lambda: time.sleep(1))
    # Of the 128 requests, five can go at once, and five more in each second after that.
    within("64 agents at five requests a second", ours.ms, "the least possible", 25_000, 1.5)


def view() -> None:
    runs = [[*chain(1, wasm_gate()), "--in", repository(f"r{n}", n, "x")] for n in (10, 100_000)]
    small, large = side_by_side(*runs, rounds=21)
    within("`--in` on 100,000 files", large.ms, "on 10 files", small.ms, 1.2)


def grep() -> None:
    lines = "".join(f"line {number:04} of a text with nothing to find.\n" for number in range(2440))
    repository("texts", 1000, lines)
    for number in range(0, 1000, 10):
        put(f"texts/d{number // 100}/f{number}.txt", f"{lines}needle\n")
    search = [*program("search", "grep -r needle . > $OUTPUT"), "--in", "texts"]
    # With its output on /dev/null, GNU grep would stop at the first match.
    native = ["sh", "-c", "exec grep -r --exclude-dir=.git needle texts > found"]
    ours, peer = side_by_side(search, native)
    within("`grep -r` over 100 MB", ours.ms, "GNU grep", peer.ms, 5)


def growth() -> None:
    def output(megabytes: int) -> Command:
        put(f"in-{megabytes}/part", "x" * 999 + "\n")
        with Path(f"in-{megabytes}/part").open("a") as part:
            part.writelines("x" * 999 + "\n" for _ in range(megabytes * 1000 - 1))
        return [*program(f"out-{megabytes}", "cp part $OUTPUT"), "--in", f"in-{megabytes}"]

    for work, less, commands in [
        ("1,000 stages", "100", [chain(length, wasm_gate()) for length in (100, 1000)]),
        ("An output of 100 MB", "10 MB", [output(10), output(100)]),
    ]:
        small, large = side_by_side(*commands, rounds=3)
        ratio = large.ms / small.ms
        is_met = max(ratio, large.peak_mib / small.peak_mib) <= 10
        found = f"{ratio:.3g}× as long"
        row(work, large, f"{less}: {small}", found, "≤ 10×, in memory too", is_met)


def turns() -> None:
    lengths = (2, 202, 402, 602)
    with served("talker") as sent:
        costs = side_by_side(*map(workloads.talk, lengths))
        sizes = [int(sent.readline()) for _ in lengths]
    early, late = ((costs[at + 1].processor_ms - costs[at].processor_ms) / 200 for at in (0, 2))
    small, large = ((sizes[at + 1] - sizes[at]) / 200_000 for at in (0, 2))
    work = f"The host's work for a turn of {large:.0f} kB"
    within(work, late, f"of {small:.0f} kB", early, round(large / small, 2))


def schema() -> None:
    chains = [workloads.json_chain(length, has) for has in (True, False) for length in (20, 220)]
    costs = [it.processor_ms for it in side_by_side(*chains)]
    held, free = ((costs[at + 1] - costs[at]) / 200 for at in (0, 2))
    within("One more stage with a JSON Schema, in processor time", held, "without", free, 1.5)


def main() -> None:
    parts = [gates, stages, schema, first, crowd, limit, view, grep, growth, turns]
    parts += [search, find, shell, native, diff, batch, workers]
    rows = {part.__name__: part for part in parts}
    if unknown := [name for name in sys.argv[1:] if name not in rows]:
        raise SystemExit(f"There is no row `{unknown[0]}`. The rows are {', '.join(rows)}.")
    print("| Work | Lockgate | Peer | Ratio | Target | |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(BOT_HOME=f"{folder}/home", XDG_CACHE_HOME=f"{folder}/cache")
        for name in sys.argv[1:] or rows:
            rows[name]()


main()
