"""Engines start once, and only if a test that runs needs them."""

from collections.abc import Iterator
from contextlib import closing

import pytest

from tests.support.minio import S3Server
from tests.support.paimon import Paimon
from tests.support.server import Server
from tests.support.spark import Spark, start_spark


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory: pytest.TempPathFactory, minio: S3Server) -> Iterator[Server]:
    """Like `server`, with its warehouse in a bucket."""
    keys = {"s3.access-key-id": minio.access_key, "s3.secret-access-key": minio.secret_key}
    flags = ["--warehouse", f"s3://{minio.new_bucket()}/warehouse"]
    running = Server(tmp_path_factory.mktemp("server"), flags, minio.env, client_properties=keys)
    yield running.start()
    running.stop()


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory, shared_server: Server) -> Iterator[Spark]:
    with start_spark(tmp_path_factory.mktemp("spark")) as running:
        running.add_catalog("frazil", shared_server)
        yield running


@pytest.fixture(scope="session")
def paimon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Paimon]:
    with closing(Paimon(tmp_path_factory.mktemp("paimon"))) as running:
        yield running


@pytest.fixture(autouse=True)
def no_temporary_views_left(request: pytest.FixtureRequest) -> Iterator[None]:
    """They would show in the next test's listings."""
    running = request.getfixturevalue("spark") if "spark" in request.fixturenames else None
    yield
    if running:
        running.session._jsparkSession.sessionState().catalog().clearTempTables()
