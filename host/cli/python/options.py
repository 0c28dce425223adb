"""The interpreter's command line."""

import getopt
import sys
from dataclasses import dataclass

import ending

USAGE = "usage: python3 [OPTION...] [FILE | -c CODE | -m MODULE | -] [ARGUMENT...]"


@dataclass
class Options:
    # Such as `("-W", "error")` and `("-u", "")`.
    given: list[tuple[str, str]]
    # What the script sees: `-c`, `-m`, `-`, a file or nothing, and then its arguments.
    argv: list[str]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.given if name in names]


def parse(words: list[str]) -> Options:
    # All that follows the value of -c or -m is the script's, so take one more word at a time.
    for count in range(1, len(words) + 1):
        try:
            given, rest = getopt.getopt(words[:count], "bBc:EhIm:OPqsSuVW:X:", ["help", "version"])
        except getopt.GetoptError as error:
            if count == len(words) or error.opt not in ("c", "m", "W", "X"):
                ending.fault(ending.CANNOT_RUN, f"{error}\n{USAGE}")
            continue
        if given and given[-1][0] in ("-c", "-m"):
            return Options(given, [given[-1][0], *words[count:]])
        if rest or count == len(words):
            return Options(given, rest + words[count:] or [""])
    return Options([], [""])


def answer(options: Options) -> str | None:
    """What to print in place of running anything."""
    if options.values("-h", "--help"):
        return USAGE
    if options.values("-V", "--version"):
        return f"Python {sys.version.split()[0]}"
    return None
