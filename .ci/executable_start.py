"""Runs first in the single-file executable, to keep its unpacked files from its children."""

import os

# `run --detach` outlives this process and the folder it was unpacked to, so it unpacks its own.
os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"

# Users' commands and git must load the system's libraries, not the bundled ones.
os.environ.pop("LD_LIBRARY_PATH", None)
if "LD_LIBRARY_PATH_ORIG" in os.environ:
    os.environ["LD_LIBRARY_PATH"] = os.environ.pop("LD_LIBRARY_PATH_ORIG")
