"""A gate: each path that the output cites in backticks must exist in $PWD."""

# Import everything here at the top: only what the build has seen is in the component.
import os
import re
from pathlib import Path

from wit_world import exports
from wit_world.exports.judgement import Verdict, Verdict_Blocked, Verdict_Pass, Verdict_Reject

# Like src/main.py: relative, with a slash, and in plain characters.
PATH = re.compile(r"[\w.-]+/[\w./-]*", re.ASCII)


class Judgement(exports.Judgement):
    # An exception is a fault, and never a verdict.
    def judge(self, output: str) -> Verdict:
        pwd = Path(os.environ["PWD"])
        if not any(pwd.iterdir()):
            return Verdict_Blocked("$PWD is empty. Share a directory with --in.")
        spans = Path(output).read_text(errors="replace").split("`")[1::2]
        missing = "".join(
            f"`{path}` does not exist. Correct it or take it out.\n"
            for path in filter(PATH.fullmatch, spans)
            if not (pwd / path).exists()
        )
        return Verdict_Reject(missing) if missing else Verdict_Pass()
