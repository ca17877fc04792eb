"""Each engine reads what frazil upserted and compacted, whole and through filters."""

import pytest

from tests.support import readers
from tests.support.samples import CASES

pytestmark = pytest.mark.engines


@pytest.fixture(scope="module", params=["duckdb", "clickhouse", "polars", "pyiceberg", "spark"])
def engine(request):
    """A reader, and the server that it is attached to."""
    if request.param == "clickhouse":
        server = request.getfixturevalue("s3_server")
        reader = readers.ClickHouseReader(server)
        request.addfinalizer(reader.session.close)
        return reader, server
    server = request.getfixturevalue("shared_server")
    makers = {
        "duckdb": lambda: readers.DuckReader(server),
        "polars": readers.PolarsReader,
        "pyiceberg": readers.PyIcebergReader,
        "spark": lambda: readers.SparkReader(request.getfixturevalue("spark")),
    }
    return makers[request.param](), server


@pytest.mark.parametrize(("version", "layout", "state"), CASES)
def test_every_type_and_filter(engine, version, layout, state):
    reader, server = engine
    readers.assert_reads(reader, reader.sample(server, version, layout).make(state))
