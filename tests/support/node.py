"""Marks for the tests that need Node, which `.ci/run` installs, with tsx."""

import shutil

import pytest

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
needs_tsx = pytest.mark.skipif(not shutil.which("tsx"), reason="needs tsx on the PATH")
