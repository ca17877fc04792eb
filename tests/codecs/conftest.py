from pathlib import Path

import pytest

from tests.support.body_rows import Bodies
from tests.support.store_tool import open_store  # noqa: F401


@pytest.fixture
def bodies(tmp_path: Path) -> Bodies:
    return Bodies(tmp_path)
