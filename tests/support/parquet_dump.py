"""Runs the parquet_dump tool, which reads files with frazil's Parquet reader."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.paths import BUILD, CORPUS

CORPUS_FILES = sorted(CORPUS.glob("parquet/*.parquet"))
# Under ASan, a larger allocation aborts the tool.
ALLOCATION_MAX_MB = 100


def run_dump(*arguments: object, env: dict[str, str] | None = None) -> list[Any]:
    """Every line that the tool prints, failures included. It sees no AWS setting but `env`'s."""
    asan = f"{os.environ.get('ASAN_OPTIONS', '')}:max_allocation_size_mb={ALLOCATION_MAX_MB}"
    result = subprocess.run(
        [BUILD / "parquet_dump", *map(str, arguments)],
        capture_output=True,
        timeout=300,
        env={name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        | {"ASAN_OPTIONS": asan, **(env or {})},
    )
    assert result.returncode in (0, 1) and not result.stderr, result.stderr.decode(errors="replace")
    return [json.loads(line) for line in result.stdout.splitlines()]


def is_failure(line: Any) -> bool:
    return isinstance(line, list) and line[0] == "error"


def dump(path: Path | str, *options: object, env: dict[str, str] | None = None) -> list[Any]:
    lines = run_dump(*options, path, env=env)
    assert not (lines and is_failure(lines[-1])), lines[-1]
    return lines


def assert_refused(path: Path, status: str, words: str, *options: object) -> None:
    last = run_dump(*options, path)[-1]
    assert is_failure(last) and last[1] == status, last
    assert str(path) in last[2] and words in last[2], last[2]


def range_options(ranges: Iterable[tuple[int, int]]) -> list[str]:
    return [f"--range={first}:{count}" for first, count in ranges]


def write_parquet(folder: Path, table: pa.Table, **options: Any) -> Path:
    """Has pyarrow write the table to a new file in the folder."""
    path = folder / f"{len(list(folder.iterdir()))}.parquet"
    pq.write_table(table, path, **options)
    return path
