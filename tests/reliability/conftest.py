"""Fixtures for the tests that run the mixed load."""

import os
import secrets
from pathlib import Path

import pytest

from tests.reliability.shim import Shim, build_shim


@pytest.fixture
def seed(request: pytest.FixtureRequest) -> int:
    """It fixes what is sent and which faults strike, though not how threads interleave."""
    usual = secrets.randbits(32) if request.node.get_closest_marker("full") else 1
    chosen = int(os.environ.get("FRAZIL_SEED") or usual)
    print(f"FRAZIL_SEED={chosen}")
    return chosen


@pytest.fixture(scope="session")
def shim_library(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_shim(tmp_path_factory.mktemp("shim"))


@pytest.fixture
def shim(shim_library: Path, tmp_path: Path) -> Shim:
    return Shim(shim_library, tmp_path)
