"""A program stage: counts the words in the files of $INPUT, and writes that to $OUTPUT."""

# Import everything here at the top: only what the build has seen is in the component.
import os
from pathlib import Path

from wit_world import exports
from wit_world.imports.exit import exit_with_code

BLOCKED = 75


class Run(exports.Run):
    # An exception is a fault. sys.exit would turn every failing code into 1.
    def run(self) -> None:
        words = sum(len(file.read_bytes().split()) for file in Path(os.environ["INPUT"]).iterdir())
        if words == 0:
            print("The input has no words.")
            exit_with_code(BLOCKED)
        Path(os.environ["OUTPUT"]).write_text(f"words: {words}\n")
