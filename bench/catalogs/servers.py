"""The catalogs that are compared, and nginx, each as a process of its own."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.measure import BenchmarkError, Connection
from tests.support import jvm
from tests.support.minio import S3Server, free_port
from tests.support.server import BINARY, clean_environment

START_SECONDS = 120
REFERENCE_VERSION = "1.11.0"
NESSIE_VERSION = "0.99.0"  # The newest whose server could be had from Maven.
REFERENCE_ARTIFACTS = [
    f"org.apache.iceberg:iceberg-open-api:{REFERENCE_VERSION}:test-fixtures",
    *(
        f"org.apache.iceberg:iceberg-{name}:{REFERENCE_VERSION}:{classifier}"
        for name, classifier in [("core", ""), ("core", "tests"), ("aws", ""), ("aws-bundle", "")]
    ),
    "org.eclipse.jetty.ee10:jetty-ee10-servlet:12.1.8",
    "org.eclipse.jetty.compression:jetty-compression-server:12.1.8",
    "org.eclipse.jetty.compression:jetty-compression-gzip:12.1.8",
    "org.xerial:sqlite-jdbc:3.53.2.1",
    "org.apache.hadoop:hadoop-client-api:3.4.2",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
]


def reference_classes() -> str:
    return jvm.class_path(*REFERENCE_ARTIFACTS)


def nessie_jar() -> Path:
    artifact = f"org.projectnessie.nessie:nessie-quarkus:{NESSIE_VERSION}:runner"
    return jvm.jars(artifact, exclude=["*:*"])[0]


@dataclass(frozen=True)
class Site:
    """Where a server keeps its database, and its tables."""

    folder: Path
    s3: S3Server | None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def new_warehouse(self) -> str:
        return f"s3://{self.s3.new_bucket()}/w" if self.s3 else f"file://{self.new_folder()}"

    def put(self, location: str, contents: bytes) -> None:
        if self.s3:
            bucket, key = location.removeprefix("s3://").split("/", 1)
            self.s3.client().put_object(Bucket=bucket, Key=key, Body=contents)
        else:
            file = Path(location.removeprefix("file:").removeprefix("//"))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents)


@dataclass(frozen=True)
class Running:
    name: str
    pid: int
    port: int
    base: str  # What comes before /namespaces.
    start_seconds: float  # From exec to its first answer.


Start = Callable[[Site], AbstractContextManager[Running]]


@contextmanager
def _run(
    site: Site,
    name: str,
    command: Sequence[str],
    port: int,
    paths: tuple[str, str],
    variables: Mapping[str, str] | None = None,
) -> Iterator[Running]:
    """`paths` are one that answers once the server is ready, and the base."""
    environment = clean_environment() | (site.s3.env if site.s3 else {}) | dict(variables or {})
    log = site.new_folder() / "log"
    with log.open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, env=environment, cwd=log.parent, stdout=output, stderr=output
        )
    try:
        while True:
            try:
                with Connection(port) as connection:
                    connection.fetch("GET", paths[0])
                break
            except (OSError, BenchmarkError) as error:
                waited = time.perf_counter() - start
                if process.poll() is not None or waited > START_SECONDS:
                    raise BenchmarkError(f"{name}: {error}\n{log.read_text()[-3000:]}") from error
                time.sleep(max(0.001, waited / 100))
        yield Running(name, process.pid, port, paths[1], time.perf_counter() - start)
    finally:
        process.terminate()
        process.wait()


def frazil(site: Site, *flags: str) -> AbstractContextManager[Running]:
    port = free_port()
    command = [str(BINARY), "serve", "--listen", f"127.0.0.1:{port}", *flags]
    command += ["--data-dir", str(site.new_folder()), "--warehouse", site.new_warehouse()]
    return _run(site, "frazil", command, port, ("/v1/config", "/v1"))


def reference(site: Site) -> AbstractContextManager[Running]:
    port, database = free_port(), site.new_folder() / "catalog.db"
    settings = {
        "REST_PORT": str(port),
        "URI": f"jdbc:sqlite:{database}?journal_mode=WAL&synchronous=FULL&busy_timeout=30000",
        "WAREHOUSE": site.new_warehouse(),
    }
    if site.s3:
        settings["IO__IMPL"] = "org.apache.iceberg.aws.s3.S3FileIO"
        settings |= {"S3_ENDPOINT": site.s3.endpoint, "S3_PATH__STYLE__ACCESS": "true"}
    command = ["java", "-cp", reference_classes(), "org.apache.iceberg.rest.RESTCatalogServer"]
    variables = {f"CATALOG_{name}": value for name, value in settings.items()}
    return _run(site, "Reference", command, port, ("/v1/config", "/v1"), variables)


def nessie(site: Site) -> AbstractContextManager[Running]:
    assert site.s3, "Nessie keeps tables only in an object store"
    port, s3 = free_port(), "nessie.catalog.service.s3.default-options"
    settings = {
        "quarkus.http.host": "127.0.0.1",
        "quarkus.http.port": port,
        "quarkus.management.host": "127.0.0.1",
        "quarkus.management.port": free_port(),
        "quarkus.http.access-log.enabled": "false",
        "quarkus.otel.sdk.disabled": "true",
        "nessie.version.store.type": "ROCKSDB",
        "nessie.version.store.persist.rocks.database-path": site.new_folder(),
        "nessie.catalog.default-warehouse": "w",
        "nessie.catalog.warehouses.w.location": site.new_warehouse(),
        f"{s3}.region": site.s3.region,
        f"{s3}.endpoint": site.s3.endpoint,
        f"{s3}.path-style-access": "true",
        f"{s3}.access-key": "urn:nessie-secret:quarkus:keys",
        "keys.name": site.s3.access_key,
        "keys.secret": site.s3.secret_key,
    }
    if not (java := jvm.java_from(21)):
        raise BenchmarkError("Nessie needs Java 21 or later in /usr/lib/jvm")
    command = [str(java), *(f"-D{name}={value}" for name, value in settings.items())]
    command += ["-jar", str(nessie_jar())]
    return _run(site, "Nessie", command, port, ("/iceberg/v1/config", "/iceberg/v1/main"))


def nginx(site: Site, body: bytes) -> AbstractContextManager[Running]:
    """Serves `body` at /table."""
    port, folder = free_port(), site.new_folder()
    (folder / "table").write_bytes(body)
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / "nginx.conf").write_text(f"""
        daemon off; user root root; worker_processes auto; pid {folder}/pid; events {{}}
        http {{
            access_log off; sendfile on; tcp_nopush on; open_file_cache max=10;
            keepalive_requests 100000000; default_type application/json;
            {" ".join(f"{kind}_temp_path {folder};" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; root {folder}; }}
        }}""")
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    command = [program, "-e", "stderr", "-c", str(folder / "nginx.conf")]
    return _run(site, "nginx", command, port, ("/table", ""))
