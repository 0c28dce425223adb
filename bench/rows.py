"""Printing the rows of the table."""

from measure import spelt


def row(work: str, ours: object, peer: object, ratio: str, target: str, is_met: bool) -> None:
    verdict = "met" if is_met else "**missed**"
    print(f"| {work} | {ours} | {peer} | {ratio} | {target} | {verdict} |", flush=True)


def faster(work: str, ours: float, peer: str, theirs: float, times: float) -> None:
    ratio = theirs / ours
    found = f"{ratio:.3g}× faster" if ratio >= 1 else f"{1 / ratio:.3g}× as long"
    row(work, spelt(ours), f"{peer}: {spelt(theirs)}", found, f"{times}× faster", ratio >= times)


def within(work: str, ours: float, peer: str, theirs: float, times: float) -> None:
    ratio = ours / theirs
    found = f"{ratio:.3g}× as long"
    row(work, spelt(ours), f"{peer}: {spelt(theirs)}", found, f"≤ {times}×", ratio <= times)
