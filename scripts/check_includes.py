"""Checks that C includes point only downwards. Run it on files, from the top of the checkout."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# From the top down. A folder may include itself and later lines, but not its peers on one line.
# A floor's own name stands for the files directly in it.
ORDER = """
    tests
    cli
    api/routes.c
    api/frazil
    api/iceberg
    api
    api/http
    server
    server/recovery
    server/auth
    server/refs
    server/ingest
    server/jobs
    server/reclaim
    server/commit
    server/timeline
    server/catalog
    server/db
    storage/formats
    storage/services
    storage/changes
    storage/write
    storage/index
    storage/scan
    storage/iceberg
    storage/avro storage/parquet storage/puffin storage/text
    storage/column
    storage/store
    base
"""
DEPTHS = {part: depth for depth, line in enumerate(ORDER.splitlines()) for part in line.split()}
FLOORS = {part.split("/")[0] for part in DEPTHS}
DIVIDED_FLOORS = {part.split("/")[0] for part in DEPTHS if "/" in part}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])(.+?)[">]')


def part_of(path: str) -> str | None:
    """The entry of ORDER that a file belongs to."""
    steps = PurePosixPath(path).parts
    if len(steps) < 2 or ".." in steps:
        return None
    folder = "/".join(steps[:-1][: 2 if steps[0] in DIVIDED_FLOORS else 1])
    return next((part for part in (path, folder) if part in DEPTHS), None)


def violations(path: str) -> Iterator[str]:
    own = part_of(path)
    if own is None:
        yield f"{path}: its folder has no place in the order in scripts/check_includes.py"
        return
    for number, line in enumerate(Path(path).read_text().splitlines(), start=1):
        match = INCLUDE.match(line)
        if not match or (match[1] == "<" and match[2].split("/")[0] not in FLOORS):
            continue
        other = part_of(match[2])
        if other is None:
            yield f"{path}:{number}: {match[2]} is not a path from the top to a known folder"
        elif other != own and DEPTHS[other] <= DEPTHS[own]:
            yield f"{path}:{number}: {own} may not include {match[2]}, which is not below it"


def main(paths: list[str]) -> int:
    found = [violation for path in paths for violation in violations(path)]
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
