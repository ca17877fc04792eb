"""Servers and workers that share one catalog in PostgreSQL."""

from contextlib import ExitStack

import pytest

from tests.reliability.conftest import seed, shim, shim_library  # noqa: F401
from tests.support.postgres import running_postgres
from tests.support.server import Server, Worker

LEASE_SECONDS = 2


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as database:
        yield database


class Fleet:
    """Its processes get `flags`, `env` and `client_properties` as they stand when they start."""

    def __init__(self, url, folders, stack):
        self.url, self._folders, self._stack = url, folders, stack
        self.warehouse = str(folders.mktemp("warehouse"))
        self.flags, self.env, self.client_properties = [], {}, {}

    def use_s3(self, s3, bucket):
        self.warehouse, self.env = f"s3://{bucket}/w", s3.env
        self.client_properties = {
            "s3.endpoint": s3.endpoint,
            "s3.region": "us-east-1",
            "s3.access-key-id": s3.env["AWS_ACCESS_KEY_ID"],
            "s3.secret-access-key": s3.env["AWS_SECRET_ACCESS_KEY"],
        }

    def _start(self, kind, flags, url):
        shared = ["--catalog-db", url or self.url, "--warehouse", self.warehouse, *self.flags]
        process = kind(
            self._folders.mktemp("process"),
            [*shared, *flags],
            self.env | {"FRAZIL_LEASE_SECONDS": str(LEASE_SECONDS)},
            client_properties=self.client_properties,
        )
        self._stack.callback(process.stop)
        return process.start()

    def replica(self, *flags, url=None):
        return self._start(Server, ["--no-services", *flags], url)

    def worker(self, *flags):
        return self._start(Worker, flags, None)


@pytest.fixture
def fleet(postgres, tmp_path_factory):
    with ExitStack() as stack:
        yield Fleet(postgres.new_catalog(), tmp_path_factory, stack)
