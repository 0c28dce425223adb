"""`python3` as a WASI command.

componentize-py imports this module once, and keeps the memory. So what runs on import runs at
build time, and every call starts from that state.
"""

import gc
import os
import random
import sys

from wit_world import exports

import ending
import launch
import library
import packages
import processes


class Run(exports.Run):
    def run(self) -> None:
        random.seed()  # The kept seed would be the same in every call.
        ending.finish(launch.run(sys.argv[1:]))


library.keep()
processes.forbid()
packages.keep()
os._exit = ending.leave  # type: ignore[assignment]
# A script may have modules of these names.
for own in ("ending", "launch", "library", "options", "packages", "processes", "search"):
    del sys.modules[own]
gc.collect()
gc.freeze()  # The collector then leaves these pages alone, so that no call has to copy them.
