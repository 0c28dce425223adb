"""The rows of work on real source trees."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import workloads
from measure import Command, once, side_by_side, spelt
from rows import faster, within
from serving import codex, served
from workloads import program, tool_call

PATTERN = r"def (get|set)_[a-z_]+_cache\("


def in_sh(script: str) -> Command:
    # With its output on /dev/null, GNU grep would stop at the first match.
    return ["sh", "-c", f"exec {script} > found"]


def search() -> None:
    tree = workloads.real_tree()
    tool = [*tool_call("grep-tool", "grep", {"pattern": PATTERN}), "--in", tree]
    shell = [*program("grep-shell", f"grep -rE '{PATTERN}' . > $OUTPUT"), "--in", tree]
    native = in_sh(f"grep -rE --exclude-dir=.git '{PATTERN}' {tree}")
    by_tool, by_shell, peer = side_by_side(tool, shell, native, rounds=9)
    within("The `grep` tool on 5,244 real files", by_tool.ms, "GNU grep", peer.ms, 3)
    within("`grep -rE` on those files", by_shell.ms, "GNU grep", peer.ms, 3)


def find() -> None:
    tree = workloads.large_tree()
    tool = [*tool_call("find-tool", "find", {"pattern": "*cache*.py"}), "--in", tree]
    shell = [*program("find-shell", "find . -name '*cache*.py' > $OUTPUT"), "--in", tree]
    native = in_sh(f"find {tree} -name .git -prune -o -name '*cache*.py' -print")
    by_tool, by_shell, peer = (
        it.processor_ms for it in side_by_side(tool, shell, native, rounds=9)
    )
    within("The `find` tool on 30,000 real files, in processor time", by_tool, "GNU find", peer, 4)
    within("`find` on those files, in processor time", by_shell, "GNU find", peer, 4)


def shell() -> None:
    tree = workloads.real_tree()
    task = "Run `echo x >> notes && grep -n VERSION django/__init__.py`, which prints `final`."
    ours = [*workloads.agent("shell", task), "--in", tree]
    with served("coder", "openai-responses"):
        own, peer = side_by_side(ours, codex(task, tree), rounds=9)
    faster("A process of 20 shell turns on a real tree", own.ms, "`codex exec`", peer.ms, 30)


def native() -> None:
    tree = workloads.real_tree()
    task = "Run `echo x >> notes && git log -1 --format=%s`, which prints `Start`."
    ours = [*workloads.agent("native", task), "--in", tree, "--allow-exec", "git"]

    def forget_tree() -> None:
        for part in ("copies", "history"):
            shutil.rmtree(f"cache/lockgate/{part}", ignore_errors=True)

    with served("coder", "openai-responses"):
        later, peer = side_by_side(ours, codex(task, tree), rounds=9)
        [cold] = side_by_side(ours, rounds=3, before=forget_tree)
    work = f"A process of 20 native turns ({spelt(cold.ms)} the first time on a repository)"
    faster(work, later.ms, "`codex exec`", peer.ms, 3)


def diff() -> None:
    """The text is the real tree's Python, over and over."""
    sources = itertools.cycle(sorted(Path(workloads.real_tree()).rglob("*.py")))
    # A child's peak memory is never less than this process's, so the text is not held here.
    with workloads.put("long/text", b"").open("ab") as text:
        while text.tell() < 200_000_000:
            text.write(next(sources).read_bytes())
    workloads.commit("long")
    once([*program("append", "echo one more >> text; echo ok > $OUTPUT"), "--in", "long"])
    with Path("long/text").open("a") as file:
        file.write("one more\n")
    commands: list[Command] = [
        [os.environ["LOCKGATE"], "run", "diff", "last"],
        ["git", "-C", "long", "diff"],
    ]
    # Git shortens the ids, and names the function that a hunk is in.
    printed = [subprocess.run(it, capture_output=True, check=True).stdout for it in commands]
    own, theirs = ([line.split(b" @@")[0] for line in it.splitlines()[2:]] for it in printed)
    if own != theirs:
        raise SystemExit("the patches differ")
    ours, peer = side_by_side(*commands, rounds=3)
    within("`run diff` of a line added to 200 MB of text", ours.ms, "`git diff`", peer.ms, 2)
