"""Make file permissions count in a test, even when it runs as root."""

import os
import unittest
from contextlib import contextmanager

NOBODY = 65_534


@contextmanager
def read_only(tree, closed=()):
    """Inside, nothing in the tree can be written, and the `closed` paths cannot be read."""
    if not hasattr(os, "geteuid"):
        raise unittest.SkipTest("this platform has no file modes")
    paths = [path for path in (tree, *tree.rglob("*")) if not path.is_symlink()]
    modes, user = {path: path.stat().st_mode for path in paths}, os.geteuid()
    try:
        for path in reversed(paths):
            path.chmod(0 if path in closed else 0o555 if path.is_dir() else 0o444)
        os.seteuid(user or NOBODY)
        yield
    finally:
        os.seteuid(user)
        for path, mode in modes.items():
            path.chmod(mode)
