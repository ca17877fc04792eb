"""A real Kafka broker, and Debezium's embedded engine between PostgreSQL and it."""

import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.jvm import class_path, java_command
from tests.support.minio import free_port
from tests.support.paths import ROOT
from tests.support.postgres import Postgres
from tests.support.tables import eventually

LOGGER = "org.slf4j:slf4j-simple:1.7.36"
KAFKA = ("org.apache.kafka:kafka_2.13:3.9.1", LOGGER)
DEBEZIUM = (
    "io.debezium:debezium-embedded:3.2.0.Final",
    "io.debezium:debezium-connector-postgres:3.2.0.Final",
    LOGGER,
)
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
START_SECONDS = 300
USER, PASSWORD = "reader", "pass-for-the-test-broker"


class Broker(NamedTuple):
    address: str
    secure_settings: dict[str, str]  # For its listener with TLS and SASL.


def _write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


@contextmanager
def _running(command: list[str], log: Path, port: int | None = None) -> Iterator[None]:
    def listens() -> bool:
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return not port or probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        eventually(listens, START_SECONDS)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def kafka_broker(folder: Path, partitions: int) -> Iterator[Broker]:
    plain, secure, controller = free_port(), free_port(), free_port()
    key, certificate, both = folder / "key.pem", folder / "certificate.pem", folder / "both.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", str(key)]
    subprocess.run([*request, "-out", certificate], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    listeners = f"PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure}"
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    settings = _write_properties(
        folder / "kafka.properties",
        {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,"
            "CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{module} required "
            f'user_{USER}="{PASSWORD}";',
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": both,
            "log.dirs": folder / "kafka",
            "log.cleaner.enable": "false",
            "num.partitions": partitions,
        },
    )
    classes = class_path(*KAFKA)
    storage = ["kafka.tools.StorageTool", "format", "-t", "ZnJhemlsLXRlc3QtMDAwMQ", "-c"]
    subprocess.run(java_command(classes, QUIET, *storage, settings), check=True)
    with _running(
        java_command(classes, QUIET, "kafka.Kafka", settings), folder / "kafka.log", plain
    ):
        yield Broker(
            f"127.0.0.1:{plain}",
            {
                "bootstrap.servers": f"127.0.0.1:{secure}",
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": str(certificate),
                "ssl.endpoint.identification.algorithm": "none",
                "sasl.mechanism": "PLAIN",
                "sasl.username": USER,
                "sasl.password": PASSWORD,
            },
        )


@contextmanager
def debezium(folder: Path, database: Postgres, broker: Broker) -> Iterator[None]:
    """Sends the changes of each table to the topic shop.SCHEMA.TABLE. It ends as in a crash."""
    settings = _write_properties(
        folder / "debezium.properties",
        {
            "name": "shop",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "topic.prefix": "shop",
            "database.hostname": "127.0.0.1",
            "database.port": database.port,
            "database.user": "postgres",
            "database.password": "",
            "database.dbname": "postgres",
            "skipped.operations": "none",
            "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
            "offset.storage.file.filename": folder / "debezium.offsets",
            "offset.flush.interval.ms": 3000,
        },
    )
    relay = ROOT / "tests/support/DebeziumRelay.java"
    command = java_command(class_path(*DEBEZIUM), QUIET, relay, settings, broker.address)
    with _running(command, folder / "debezium.log"):
        yield
