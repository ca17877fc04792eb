"""Servers that give clients access to S3, and clients that hold no keys of their own."""

from collections.abc import Iterator
from typing import Any

import boto3
import botocore.config
import pytest

from tests.support.accounts import WITH_AUTH
from tests.support.minio import S3Server
from tests.support.rest import Json
from tests.support.server import Server

VEND = {"X-Iceberg-Access-Delegation": "vended-credentials"}
SIGN = {"X-Iceberg-Access-Delegation": "remote-signing"}


def _close_after_reply(request: Any, **_: Any) -> None:
    # MinIO hangs up unannounced after it refuses a GET, and a next request would race with that.
    request.headers["Connection"] = "close"


def s3_client(config: Json, **options: Any):
    """With the settings of a table's reply."""
    client = boto3.client(
        "s3",
        endpoint_url=config["s3.endpoint"],
        region_name=config["s3.region"],
        aws_access_key_id=config.get("s3.access-key-id"),
        aws_secret_access_key=config.get("s3.secret-access-key"),
        aws_session_token=config.get("s3.session-token"),
        config=botocore.config.Config(
            s3={"addressing_style": "path"},
            proxies={},
            retries={"total_max_attempts": 1},
            **options,
        ),
    )
    client.meta.events.register("before-send.s3", _close_after_reply)
    return client


def _serve(folders: pytest.TempPathFactory, minio: S3Server, *flags: str) -> Iterator[Server]:
    if not minio.is_minio:
        pytest.skip("moto enforces neither policies nor signatures")
    warehouse = f"s3://{minio.new_bucket()}/warehouse"
    running = Server(
        folders.mktemp("server"), [*WITH_AUTH, "--warehouse", warehouse, *flags], minio.env
    )
    yield running.start()
    running.stop()


@pytest.fixture(scope="session")
def vending(tmp_path_factory: pytest.TempPathFactory, minio: S3Server) -> Iterator[Server]:
    """It signs too, with the keys that it would vend."""
    yield from _serve(tmp_path_factory, minio, "--vend-credentials", "--remote-signing")


@pytest.fixture(scope="session")
def signing(tmp_path_factory: pytest.TempPathFactory, minio: S3Server) -> Iterator[Server]:
    """It signs with its own keys."""
    yield from _serve(tmp_path_factory, minio, "--remote-signing", "--sign-for-lax-store")
