"""Programs that a test needs, and skips without."""

import shutil

import pytest


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")
