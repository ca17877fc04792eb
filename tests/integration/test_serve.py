"""The command line, and the routes that describe the server."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
import yaml

from tests.support.paths import BUILD, ROOT
from tests.support.rest import RawTable, ok, refused
from tests.support.server import BINARY, WAIT_SECONDS, clean_environment

METHODS = {"get", "head", "post", "put", "patch", "delete"}


@pytest.fixture
def frazil(tmp_path):
    def run(*arguments, **variables):
        return subprocess.run(
            [BINARY, *arguments],
            cwd=tmp_path,
            env=clean_environment() | {"FRAZIL_LISTEN": "127.0.0.1:0"} | variables,
            capture_output=True,
            text=True,
            timeout=WAIT_SECONDS,
        )

    return run


def route_table():
    return subprocess.check_output([BUILD / "list_routes"], text=True).splitlines()


def test_openapi_and_the_route_table_agree(server):
    text = (ROOT / "openapi.yaml").read_bytes()
    assert server.http.get("/openapi.yaml").content == text
    documented = [
        f"{method.upper()} {path}"
        for path, item in yaml.safe_load(text)["paths"].items()
        for method in METHODS & set(item)
    ]
    # OpenAPI has no way to say that a parameter takes several segments.
    assert sorted(documented) == sorted(route.replace("+}", "}") for route in route_table())


def test_config(server):
    config = ok(server.http.get("/v1/config"))
    assert (config["defaults"], config["overrides"]) == ({}, {})
    assert config["endpoints"] == [route for route in route_table() if " /v1/{prefix}/" in route]
    for warehouse in ("", "frazil", "main", f"{server.warehouse}/", f"file://{server.warehouse}"):
        assert ok(server.http.get("/v1/config", params={"warehouse": warehouse})) == config
    reply = server.http.get("/v1/config?warehouse=mian")
    refused(reply, 404, 'use "frazil"', "NoSuchWarehouseException")


def test_readiness_follows_the_warehouse(start_server, frazil):
    server = start_server()
    health = ("health", "--listen", f"127.0.0.1:{server.port}")
    assert frazil(*health).returncode == 0
    ok(server.http.get("/readyz"))
    shutil.rmtree(server.warehouse)
    refused(server.http.get("/readyz"), 503, str(server.warehouse))
    ok(server.http.get("/healthz"))
    assert server.http.head("/healthz").status_code == 200
    unready = frazil(*health)
    assert unready.returncode == 1 and str(server.warehouse) in unready.stderr
    assert frazil(*health, "--alive").returncode == 0
    server.stop()
    assert frazil(*health, "--alive").returncode == 1


def test_flags_beat_variables(start_server, tmp_path):
    env = {
        "FRAZIL_WAREHOUSE": f"{tmp_path}/a/../lake",
        "FRAZIL_WAREHOUSE_NAME": "loser",
        "FRAZIL_TABLE_DEFAULT": "a=1,2;b=x=y;format-version=3",
    }
    server = start_server("--warehouse-name=winner", env=env)
    ok(server.http.get("/v1/config?warehouse=winner"))
    metadata = (
        RawTable(server.http, server.new_namespace()).create(properties={"a": "own"}).metadata
    )
    assert metadata["location"].startswith(f"file://{tmp_path}/lake/")
    assert (metadata["properties"]["a"], metadata["properties"]["b"]) == ("own", "x=y")
    assert metadata["format-version"] == 3


def test_variables_from_files(start_server, minio, tmp_path):
    values = {
        "FRAZIL_ROOT_CREDENTIAL": "root:a secret from a file",
        "FRAZIL_WAREHOUSE": f"s3://{minio.new_bucket()}/w",
        "AWS_ACCESS_KEY_ID": minio.access_key,
        "AWS_SECRET_ACCESS_KEY": minio.secret_key,
    }
    env = dict(minio.env)
    for name, value in values.items():
        (tmp_path / name).write_text(value + "\r\n", "utf-8-sig")  # As Notepad saves it.
        env |= {name: "loser", f"{name}_FILE": str(tmp_path / name)}
    server = start_server(env=env)
    assert server.http.get("/v1/config").status_code == 401
    server.http.auth = ("root", "a secret from a file")
    table = RawTable(server.http, server.new_namespace()).create()
    assert table.metadata["location"].startswith(values["FRAZIL_WAREHOUSE"])


def test_a_missing_or_empty_secret_does_not_turn_authentication_off(frazil, tmp_path):
    (tmp_path / "empty").write_text("\n")
    for name, words in (("empty", "empty is empty"), ("absent", "absent: No such file")):
        result = frazil("serve", FRAZIL_ROOT_CREDENTIAL_FILE=name)
        assert result.returncode == 2
        assert "FRAZIL_ROOT_CREDENTIAL_FILE" in result.stderr and words in result.stderr


def test_the_settings_of_the_compose_file(start_server, minio):
    """All but its addresses, which belong to the containers."""
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    env = services["frazil"]["environment"]
    assert env["AWS_ACCESS_KEY_ID"] == services["minio"]["environment"]["MINIO_ROOT_USER"]
    usage = subprocess.check_output([BINARY, "help", "serve"], text=True)
    assert all(f"({name})" in usage for name in env if name.startswith("FRAZIL_"))
    bucket = env["FRAZIL_WAREHOUSE"].split("/")[2]
    assert f"/data/{bucket} " in services["minio"]["entrypoint"][-1]
    env |= {
        "FRAZIL_WAREHOUSE": env["FRAZIL_WAREHOUSE"].replace(bucket, minio.new_bucket()),
        "FRAZIL_S3_ENDPOINT": minio.endpoint,
        "AWS_ACCESS_KEY_ID": minio.access_key,
        "AWS_SECRET_ACCESS_KEY": minio.secret_key,
    }
    server = start_server(env=env)
    ok(server.http.get("/readyz"))
    assert server.http.get("/v1/config").status_code == 401


def test_help_and_version(frazil):
    version = yaml.safe_load((ROOT / "openapi.yaml").read_text())["info"]["version"]
    assert frazil("--version").stdout == f"frazil {version}\n"
    assert "serve" in frazil("help").stdout
    usage = frazil("help", "serve").stdout
    assert usage == frazil("serve", "--help").stdout
    assert "--data-dir DIR  (FRAZIL_DATA_DIR)" in usage
    assert "Default: 127.0.0.1:8181" in usage


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Usage"),
        (["sreve"], 'unknown command "sreve"'),
        (["serve", "extra"], "unexpected argument"),
        (["serve", "--port", "1"], "unknown flag --port"),
        (["serve", "--data-dir"], "--data-dir needs a value"),
        (["serve", "--listen", "8181"], "HOST:PORT"),
        (["serve", "--listen", "0.0.0.0:0"], "--no-auth"),
        (["serve", "--no-auth=perhaps"], "true or false"),
        (["serve", "--s3-credentials", "magic"], "environment or instance"),
        (["serve", "--log-format", "xml"], "text or json"),
        (["serve", "--log-level", "loud"], "info, warning or error"),
        (["serve", "--max-connections", "0"], "from 1 to"),
        (["serve", "--trusted-proxy", "10.0.0.0/33"], "such as 10.0.0.0/8"),
        (["serve", "--trusted-proxy", "proxy.example"], "such as 10.0.0.0/8"),
        (["serve", "--workers", "0"], "from 1 to 64"),
        (["serve", "--job-memory", "1.5GB"], "such as 512MB"),
        (["serve", "--service-window", "night"], "22:00-06:00"),
        (["serve", "--table-default", "k"], "KEY=VALUE"),
        (["serve", "--table-default", "frazil.nonsense=1"], "frazil.nonsense"),
        (["serve", "--table-default", "format-version=4"], "Unsupported format version"),
    ],
)
def test_bad_arguments(frazil, tmp_path, arguments, words):
    result = frazil(*arguments)
    assert result.returncode == 2
    assert words in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_port_in_use(frazil, server):
    result = frazil("serve", "--listen", f"127.0.0.1:{server.port}")
    assert result.returncode == 1
    assert "Address already in use" in result.stderr


@pytest.mark.sqlite
def test_a_database_that_cannot_be_used(frazil, start_server, tmp_path):
    start_server(data_dir=tmp_path / "frazil-data").stop()
    file = tmp_path / "frazil-data/catalog.db"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO schema_versions VALUES (999)")
    newer = frazil("serve")
    file.write_text("This is not a database, though it is long enough to be one." * 100)
    damaged = frazil("serve")
    assert (newer.returncode, damaged.returncode) == (1, 1)
    assert "schema version 999" in newer.stderr
    assert f"{file}: catalog database: file is not a database" in damaged.stderr
