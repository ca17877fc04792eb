"""Fixtures for the tests that run the mixed load."""

import os
import secrets
from pathlib import Path

import pytest

from tests.reliability.shim import Shim, build_shim


@pytest.fixture
def seed() -> int:
    """It fixes what is sent and which faults strike, though not how threads interleave."""
    chosen = int(os.environ.get("FRAZIL_SEED") or secrets.randbits(32))
    print(f"FRAZIL_SEED={chosen}")
    return chosen


@pytest.fixture(scope="session")
def shim_library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def shim(shim_library: Path, tmp_path: Path) -> Shim:
    return Shim(shim_library, tmp_path)
