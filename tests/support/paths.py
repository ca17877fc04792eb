"""Where the tests find the checkout, the build under test and the public Parquet files."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FRAZIL_BUILD", ROOT / "build")).resolve()
CORPUS = Path(os.environ.get("FRAZIL_CORPUS", ROOT.parent / "shared" / "corpus"))
