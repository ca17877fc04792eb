"""The commands that back up, recover and check a catalog, run as an operator would."""

import subprocess
from pathlib import Path

from tests.support.judges import listed_files
from tests.support.minio import S3Server
from tests.support.server import SANITIZER_REPORT, WAIT_SECONDS, Server

QUICK_MARKERS = ("--marker-delay-ms", "10")
NO_MARKERS = ("--marker-delay-ms", "3600000")  # But at a clean stop.


def run(server: Server, *words: object, code: int | tuple[int, ...] = 0) -> str:
    """Runs a command with the server's settings, checks its exit code, and returns its output."""
    env = server.environment
    if server.is_on_postgres:
        env["FRAZIL_CATALOG_DB"] = server.database
    env |= {"FRAZIL_DATA_DIR": str(server.data_dir), "FRAZIL_SERVER": server.url}
    if "--warehouse" in server.flags:
        env["FRAZIL_WAREHOUSE"] = server.flags[server.flags.index("--warehouse") + 1]
    if server.credential:
        env["FRAZIL_CREDENTIAL"] = server.credential
    command = [str(server.binary), *map(str, words)]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=WAIT_SECONDS)
    output = ended.stdout + ended.stderr
    assert not SANITIZER_REPORT.search(output), output
    assert ended.returncode in (code if isinstance(code, tuple) else (code,)), output
    return output


def lose_database(server: Server) -> None:
    server.stop()
    if server.is_on_postgres:
        ((schema,),) = server.sql("SELECT current_schema")
        server.sql(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")
    for file in server.data_dir.glob("catalog.db*"):
        file.unlink()


def markers(location: str | Path, minio: S3Server | None = None) -> list[str]:
    found = listed_files(f"{location}/_frazil/markers", minio)
    return sorted(file for file in found if file.endswith(".json"))
