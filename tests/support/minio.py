"""A real S3 server on loopback: MinIO, or moto where a developer has no MinIO."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import botocore.config
import botocore.exceptions
import pytest

START_SECONDS = 60
START_ATTEMPTS = 3  # Another process may take the port before the server binds it.


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    is_minio: bool  # moto checks no signatures.
    region: str = "us-east-1"
    access_key: str = "frazil-test"
    secret_key: str = "frazil/test+secret"

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a process at this server and at nothing else."""
        return {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": self.region,
            "AWS_DEFAULT_REGION": self.region,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def client(self) -> Any:
        config = botocore.config.Config(
            s3={"addressing_style": "path"}, proxies={}, retries={"total_max_attempts": 1}
        )
        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=self.region,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            config=config,
        )

    def new_bucket(self) -> str:
        """Makes an empty bucket and returns its name."""
        name = f"test-{secrets.token_hex(6)}"
        self.client().create_bucket(Bucket=name)
        return name


def _find_minio() -> str | None:
    binary = os.environ.get("FRAZIL_MINIO") or shutil.which("minio")
    if binary is None:
        if os.environ.get("CI") == "true":
            pytest.fail("CI must test against MinIO: put it on PATH or set FRAZIL_MINIO")
        warnings.warn("MinIO was not found, so the S3 tests ran against moto", stacklevel=1)
    return binary


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _start(binary: str | None, folder: Path) -> tuple[S3Server, subprocess.Popen]:
    port = free_port()
    server = S3Server(f"http://127.0.0.1:{port}", is_minio=binary is not None)
    if binary:
        command = [binary, "server", "--quiet", "--address", f"127.0.0.1:{port}"]
        command += ["--certs-dir", str(folder / "certs"), str(folder / "data")]
    else:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    env = os.environ | {
        "MINIO_ROOT_USER": server.access_key,
        "MINIO_ROOT_PASSWORD": server.secret_key,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with open(folder / "log", "ab") as log:
        return server, subprocess.Popen(command, env=env, stdout=log, stderr=log)


def _becomes_ready(server: S3Server, process: subprocess.Popen) -> bool:
    client = server.client()
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            client.list_buckets()
            return True
        except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            time.sleep(0.05)
    return False


@contextmanager
def running_s3(folder: Path) -> Iterator[S3Server]:
    binary = _find_minio()
    for _ in range(START_ATTEMPTS):
        server, process = _start(binary, folder)
        try:
            if _becomes_ready(server, process):
                yield server
                return
        finally:
            process.kill()
            process.wait()
            shutil.rmtree(folder / "data", ignore_errors=True)
    pytest.fail(f"the S3 server did not start:\n{(folder / 'log').read_text()}")


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[S3Server]:
    """Under xdist, each worker that asks gets a server of its own."""
    with running_s3(tmp_path_factory.mktemp("minio")) as server:
        yield server
