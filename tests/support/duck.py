"""DuckDB with the extensions that PyPI packages hold, so that it downloads nothing."""

from importlib.resources import files
from pathlib import Path

import duckdb


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    """Loads the extensions in the order given; iceberg needs avro before it."""
    engine = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in extensions:
        package = Path(str(files(f"duckdb_extension_{name}")))
        (library,) = package.rglob("*.duckdb_extension")
        engine.execute(f"load '{library}'")
    return engine
