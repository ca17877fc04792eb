"""No statement that asks for one entry goes through a whole catalog ref."""

import re
import sqlite3
from contextlib import closing

import pytest

STATEMENT = re.compile(rb"(?:SELECT|UPDATE|DELETE|INSERT) [ -~]*entries e\b[ -~]*")
ASKS_FOR_ONE = re.compile(r"\b(uuid|name) = \$")
BY_ITS_KEY = re.compile(r"SEARCH .*\b(uuid|name)=\?")


@pytest.mark.sqlite
def test_an_entry_is_found_by_its_name_or_uuid(server):
    statements = {text.decode() for text in STATEMENT.findall(server.binary.read_bytes())}
    steps = []
    with closing(sqlite3.connect(f"file:{server.database}?mode=ro", uri=True)) as database:
        for statement in filter(ASKS_FOR_ONE.search, statements):
            count = max(map(int, re.findall(r"\$(\d+)", statement)))
            query = "EXPLAIN QUERY PLAN " + statement.replace("$", "?")
            steps += [(step, statement) for *_, step in database.execute(query, [None] * count)]
    reads = [(step, text) for step, text in steps if re.match(r"(SEARCH|SCAN) [en] ", step + " ")]
    assert len(reads) > 20
    assert not [read for read in reads if not BY_ITS_KEY.match(read[0])]
