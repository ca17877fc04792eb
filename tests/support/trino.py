"""A one-node Trino on loopback, with frazil as the catalog `frazil`."""

import base64
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import pytest
import requests

from tests.support import jvm
from tests.support.minio import free_port
from tests.support.paths import CACHE
from tests.support.rest import Json, ok
from tests.support.server import Server, Session
from tests.support.tables import eventually

VERSION = 476
JAVA_NEEDED = 24
START_SECONDS = 300


def _find_java() -> Path:
    if java := jvm.java_from(JAVA_NEEDED):
        return java
    pytest.skip(f"Trino {VERSION} needs Java {JAVA_NEEDED} or later in /usr/lib/jvm")


def _install() -> Path:
    home = CACHE / f"trino-server-{VERSION}"
    if not home.exists():
        (archive,) = jvm.jars(f"io.trino:trino-server:{VERSION}::tar.gz", exclude=["*:*"])
        with tempfile.TemporaryDirectory(dir=CACHE) as staging:
            subprocess.run(["tar", "-xzf", archive, "-C", staging], check=True)
            (Path(staging) / home.name).rename(home)
    return home


def _write_properties(path: Path, properties: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


def _catalog_properties(server: Server) -> dict[str, str]:
    return {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "rest",
        "iceberg.rest-catalog.uri": server.url,
        "fs.native-s3.enabled": "true",
        "s3.endpoint": server.env["AWS_ENDPOINT_URL"],
        "s3.region": server.env["AWS_REGION"],
        "s3.path-style-access": "true",
        "s3.aws-access-key": server.env["AWS_ACCESS_KEY_ID"],
        "s3.aws-secret-key": server.env["AWS_SECRET_ACCESS_KEY"],
    }


def _plain(value: Any, signature: Json) -> Any:
    """From Trino's JSON form of a value to frazil's."""
    kind, parts = signature["rawType"], [part["value"] for part in signature["arguments"]]
    if value is None:
        return None
    if kind == "row":
        fields = zip(parts, value, strict=True)
        return {f["fieldName"]["name"]: _plain(v, f["typeSignature"]) for f, v in fields}
    if kind == "array":
        return [_plain(element, parts[0]) for element in value]
    if kind == "map":
        return {"keys": list(value), "values": [_plain(v, parts[1]) for v in value.values()]}
    if kind.startswith("time"):
        return value.replace(" UTC", "+00:00").replace(" ", "T").replace(".000000", "")
    return base64.b64decode(value).hex() if kind == "varbinary" else value


class Trino:
    """`server` has its warehouse on S3."""

    def __init__(self, server: Server, folder: Path) -> None:
        java, home, port = _find_java(), _install(), free_port()
        self._http = Session(f"http://127.0.0.1:{port}")
        self._http.headers["X-Trino-User"] = "test"
        self._http.headers["X-Trino-Client-Capabilities"] = "PARAMETRIC_DATETIME"
        (folder / "plugin").mkdir()
        (folder / "plugin" / "iceberg").symlink_to(home / "plugin" / "iceberg")
        _write_properties(folder / "etc/catalog/frazil.properties", _catalog_properties(server))
        _write_properties(
            folder / "etc/config.properties",
            {
                "node.environment": "test",
                "node.bind-ip": "127.0.0.1",
                "node.internal-address": "127.0.0.1",
                "http-server.http.port": port,
                "discovery.uri": self._http.url,
            },
        )
        command = [java, *jvm.JAVA_OPTIONS, "-Xmx2g", "--add-modules=jdk.incubator.vector"]
        command += ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
        command += ["-cp", home / "lib" / "*", "io.trino.server.TrinoServer"]
        self._log = folder / "trino.log"
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        eventually(self._is_ready, START_SECONDS)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def run(self, statement: str) -> list[Json]:
        page, rows = ok(self._http.post("/v1/statement", data=statement.encode())), []
        while True:
            assert "error" not in page, page["error"]["message"]
            for row in page.get("data", []):
                cells = zip(page["columns"], row, strict=True)
                rows.append({c["name"]: _plain(v, c["typeSignature"]) for c, v in cells})
            if "nextUri" not in page:
                return rows
            page = ok(self._http.get(page["nextUri"].removeprefix(self._http.url)))

    def _is_ready(self) -> bool:
        assert self._process.poll() is None, f"Trino ended:\n{self._log.read_text()[-4000:]}"
        try:
            reply = self._http.get("/v1/info")
        except requests.ConnectionError:
            return False
        return reply.ok and not reply.json()["starting"]
