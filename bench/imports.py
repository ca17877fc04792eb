"""Importing a folder of many files, against PyIceberg's add_files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from bench import report
from bench.measure import Connection, expect_equal, timed
from bench.report import Row
from bench.workspace import Workspace, flush_files

FILES, ROWS_EACH, RUNS = 10_000, 100, 3


def many_files(space: Workspace) -> Iterator[Row]:
    """importing 10,000 Parquet files, against PyIceberg's add_files"""
    folder = space.folder / "import"
    folder.mkdir()
    files = [folder / f"{number:05}.parquet" for number in range(space.scaled(FILES))]
    for number, file in enumerate(files):
        ids = range(number * ROWS_EACH, (number + 1) * ROWS_EACH)
        columns = {"id": ids, "name": [f"name {n}" for n in ids], "price": [n / 4 for n in ids]}
        pq.write_table(pa.table(columns), file)
    flush_files(files)
    ours: list[float] = []
    theirs: list[float] = []
    with space.server("--allow-location", str(folder)) as server:
        catalog = server.catalog()
        for _ in range(RUNS):
            namespace = server.new_namespace()
            body = f'{{"name": "ours", "format": "hive", "location": "{folder}"}}'.encode()
            with Connection(server.port) as connection, timed(ours):
                connection.call("POST", f"/frazil/v1/namespaces/{namespace}/import", body)
            manual = {"frazil.services.enabled": "false"}
            table = catalog.create_table(
                (namespace, "theirs"), pq.read_schema(files[0]), properties=manual
            )
            with timed(theirs):
                table.add_files([file.as_uri() for file in files], check_duplicate_files=False)
        entries = [
            {
                task.file.file_path: (task.file.record_count, task.file.upper_bounds)
                for task in side.scan().plan_files()
            }
            for side in (catalog.load_table((namespace, "ours")), table)
        ]
        expect_equal("the files, with their rows and bounds", entries[0], entries[1])
    yield report.race(
        f"Import {len(files):,} Parquet files", ours, "PyIceberg `add_files`", theirs, goal=5
    )
