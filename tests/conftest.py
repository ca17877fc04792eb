"""Fixtures and options for every suite."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from typing import Any

import pytest
from pyiceberg.catalog.rest import RestCatalog

from tests.support.accounts import WITH_AUTH
from tests.support.delegation import signing, vending  # noqa: F401
from tests.support.fake_s3 import FakeS3
from tests.support.minio import S3Server, minio  # noqa: F401 (importing registers the fixture)
from tests.support.postgres import running_postgres
from tests.support.server import Server

# Left to their defaults, clients would look beyond this machine.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")
    parser.addoption("--engines", action="store_true", help="also run the tests marked `engines`")
    parser.addoption("--postgres", action="store_true", help="keep catalogs in PostgreSQL")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.get_closest_marker("sqlite") and config.getoption("postgres"):
            item.add_marker(pytest.mark.skip(reason="it is about the SQLite file"))
        for name in ("full", "engines"):
            if item.get_closest_marker(name) and not config.getoption(name):
                item.add_marker(pytest.mark.skip(reason=f"runs only with --{name}"))


def pytest_make_parametrize_id(val: object, argname: str) -> str | None:
    """Workers must agree on ids, and compressed bytes may hold the time."""
    return argname if isinstance(val, bytes) and not val.isascii() else None


@pytest.fixture(scope="session", autouse=True)
def chosen_database(pytestconfig: pytest.Config) -> Iterator[None]:
    with running_postgres() if pytestconfig.getoption("postgres") else nullcontext() as cluster:
        Server.cluster = cluster
        yield


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    running = Server(tmp_path_factory.mktemp("server")).start()
    yield running
    running.stop()


@pytest.fixture
def server(shared_server: Server) -> Iterator[Server]:
    """A server that tests share, so each keeps to its own `namespace` and never stops it."""
    yield shared_server
    shared_server.check()


@pytest.fixture(scope="session")
def shared_guarded_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    running = Server(tmp_path_factory.mktemp("server"), WITH_AUTH).start()
    yield running
    running.stop()


@pytest.fixture
def guarded(shared_guarded_server: Server) -> Iterator[Server]:
    """Like `server`, with authentication on. Its `http` and its catalogs are root's."""
    yield shared_guarded_server
    shared_guarded_server.check()


@pytest.fixture
def namespace(server: Server) -> str:
    return server.new_namespace()


@pytest.fixture
def catalog(server: Server) -> RestCatalog:
    return server.catalog()


@pytest.fixture
def start_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Server]]:
    """Starts private servers: `start_server("--flag", "value", env=…, data_dir=…)`."""
    with ExitStack() as stack:

        def start(*flags: str, **options: Any) -> Server:
            private = Server(tmp_path_factory.mktemp("server"), flags, **options)
            stack.callback(private.stop)
            return private.start()

        yield start


@pytest.fixture
def start_s3_server(start_server: Callable[..., Server], minio: S3Server) -> Callable[..., Server]:  # noqa: F811
    """Like `start_server`, with the warehouse in a new bucket, and keys for PyIceberg."""

    def start(*flags: str) -> Server:
        keys = {"s3.access-key-id": minio.access_key, "s3.secret-access-key": minio.secret_key}
        warehouse = f"s3://{minio.new_bucket()}/warehouse"
        return start_server("--warehouse", warehouse, *flags, env=minio.env, client_properties=keys)

    return start


@pytest.fixture
def fake_s3() -> Iterator[FakeS3]:
    with FakeS3() as fake:
        yield fake


@pytest.fixture
def start_fake_s3_server(
    start_server: Callable[..., Server], fake_s3: FakeS3
) -> Callable[..., Server]:
    """Like `start_server`, with the warehouse in `fake_s3`."""
    return lambda *flags: start_server("--warehouse", "s3://b/w", *flags, env=fake_s3.env)
