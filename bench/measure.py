"""Timing whole processes."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]


class Cost(NamedTuple):
    ms: float
    peak_mib: float
    processor_ms: float

    def __str__(self) -> str:
        return f"{spelt(self.ms)}, {self.peak_mib:.0f} MiB"


def spelt(ms: float) -> str:
    return f"{ms / 1000:.3g} s" if ms >= 999.5 else f"{ms:.3g} ms"


def once(command: Command) -> Cost:
    """Fails unless the command succeeds."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as errors:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        start = time.perf_counter()
        child = os.posix_spawnp(words[0], words, os.environ, file_actions=streams)
        _, status, usage = os.wait4(child, 0)
        ms = (time.perf_counter() - start) * 1000
        if status != 0:
            errors.seek(0)
            raise SystemExit(f"{words} failed:\n{errors.read().decode()}")
    return Cost(ms, usage.ru_maxrss / 1024, (usage.ru_utime + usage.ru_stime) * 1000)


def side_by_side(
    *commands: Command, rounds: int = 5, before: Callable[[], object] = lambda: None
) -> list[Cost]:
    """Each command's median. They take turns, after one round that warms the caches."""
    costs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(rounds + 1):
        before()
        for seen, command in zip(costs, commands, strict=True):
            seen.append(once(command))
    return [Cost(*map(statistics.median, zip(*seen[1:], strict=True))) for seen in costs]
