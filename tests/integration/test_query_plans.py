"""No statement that asks for one entry, or one namespace's, goes through a whole catalog ref."""

import re
import sqlite3
from contextlib import closing

import pytest

STATEMENT = re.compile(rb"(?<=\0)(?:SELECT|UPDATE|DELETE|INSERT) [ -~]*entries\b[ -~]*(?=\0)")
READS_ENTRIES = re.compile(r"(SEARCH|SCAN) ([en]\b|.*entries)")


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("asks", "index"),
    [
        (r"\b(uuid|name) = \$", r"SEARCH .*\b(uuid|name)=\?"),
        (r"\bnamespace >?= \$", r"SEARCH .*\b(uuid=|namespace[=>])\?"),
    ],
    ids=["entry", "namespace"],
)
def test_entries_are_found_through_an_index(server, asks, index):
    statements = {text.decode() for text in STATEMENT.findall(server.binary.read_bytes())}
    steps = []
    with closing(sqlite3.connect(f"file:{server.database}?mode=ro", uri=True)) as database:
        for statement in filter(re.compile(asks).search, statements):
            count = max(map(int, re.findall(r"\$(\d+)", statement)))
            query = "EXPLAIN QUERY PLAN " + statement.replace("$", "?")
            steps += [(step, statement) for *_, step in database.execute(query, [None] * count)]
    reads = [(step, text) for step, text in steps if READS_ENTRIES.match(step)]
    assert len(reads) > 20
    assert not [read for read in reads if not re.match(index, read[0])]
