"""Where the tests find the checkout, the build, the public Parquet files and fetched tools."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FRAZIL_BUILD", ROOT / "build")).resolve()
CORPUS = Path(os.environ.get("FRAZIL_CORPUS", ROOT.parent / "shared" / "corpus"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "frazil"
