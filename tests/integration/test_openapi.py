"""Replies against OpenAPI files: Apache's, our own, and requests that Schemathesis makes up."""

import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema_rs
import pytest
import yaml

from tests.support.accounts import WITH_AUTH
from tests.support.delegation import SIGN
from tests.support.paths import ROOT
from tests.support.rest import RawTable, RawView, create_function, ok
from tests.support.server import clean_environment, namespace_path
from tests.support.tour import make_every_change

APACHE_FILE = "FRAZIL_ICEBERG_OPENAPI"
METHODS = {"get", "head", "post", "delete"}


class Contract:
    """Checks each reply that it is shown, and notes the operations that succeeded."""

    def __init__(self, file):
        self.document = yaml.safe_load(Path(file).read_text())
        # Apache's has "oneOf" over several kinds of string here, which no string can satisfy.
        if values := self.document["components"]["schemas"].get("PrimitiveTypeValue"):
            values["anyOf"] = values.pop("oneOf")
        self.operations = {
            f"{method.upper()} {path}": {str(code): r for code, r in spec["responses"].items()}
            for path, item in self.document["paths"].items()
            for method, spec in item.items()
            if method in METHODS and path.startswith("/v1/")
        }
        self.succeeded = set()

    def operation_of(self, request):
        line = f"{request.method} {urlsplit(request.url).path}"
        (name,) = (
            name
            for name in self.operations
            if re.fullmatch(re.sub(r"\{.+?\}", "[^/]+", name.replace("/{prefix}", "")), line)
        )
        return name

    def check(self, reply, **_):
        if "/frazil/" in reply.url:
            return
        name = self.operation_of(reply.request)
        responses = self.operations[name]
        response = responses.get(str(reply.status_code), responses.get("default"))
        assert response, f"{name} may not answer {reply.status_code}"
        if "$ref" in response:
            response = self.document["components"]["responses"][response["$ref"].split("/")[-1]]
        if "content" in response and reply.request.method != "HEAD":
            schema = response["content"][reply.headers["Content-Type"]]["schema"]
            # On some view routes Apache's file omits the {"error": …} that every client expects.
            if schema == {"$ref": "#/components/schemas/ErrorModel"}:
                schema = {"$ref": "#/components/schemas/IcebergErrorResponse"}
            schemas = {"components": {"schemas": self.document["components"]["schemas"]}}
            jsonschema_rs.validate(schema | schemas, reply.json())
        else:
            assert not reply.content
        if reply.ok:
            self.succeeded.add(name)


def fill(http, namespace):
    """Gives a namespace a table `t` with rows and a delete file, a view `v` and a function `f`."""
    table = RawTable(http, namespace).create()
    for rows in ('{"id": 1, "v": "a"}\n{"id": 2, "v": "b"}', '{"id": 1, "v": "c"}'):
        ok(http.post(f"/frazil{table.path}/rows", data=rows))
    RawView(http, namespace).create()
    ok(create_function(http, namespace, "f"))
    return table


def read_everything(http, namespace):
    table, path = fill(http, namespace), namespace_path(namespace)
    for missing in ("", "x"):
        for listing in ("tables", "views", "functions"):
            http.get(f"{path}{missing}/{listing}?pageToken=&pageSize=1")
        for entry in ("", "/tables/t", "/views/v"):
            http.head(path + entry + missing)
        for entry in ("", "/tables/t", "/views/v", "/functions/f"):
            http.get(path + entry + missing)
    http.get("/v1/config")
    http.get("/v1/namespaces")
    etag = http.get(table.path + "?snapshots=refs").headers["ETag"]
    http.get(table.path + "?snapshots=refs", headers={"If-None-Match": etag})
    report = {"report-type": "scan-report", "table-name": "t", "snapshot-id": 1, "metrics": {}}
    http.post(table.path + "/metrics", json=report)
    plan = ok(http.post(table.path + "/plan", json={"stats-fields": ["id"]}))
    http.get(f"{table.path}/plan/{plan['plan-id']}")
    http.delete(f"{table.path}/plan/{plan['plan-id']}")
    http.post(table.path + "/tasks", json={"plan-task": "none"})

    for version in "13":
        RawTable(http, namespace, version).create(properties={"format-version": version})
    table.try_create()
    table.try_commit(requires=[{"type": "assert-create"}])
    table.try_commit({"action": "nonsense"})
    http.delete(path)
    http.post(path + "/properties", json={"updates": {"a": ""}, "removals": ["a"]})


@pytest.mark.parametrize("whose", ["ours", "Apache's"])
def test_replies_are_as_the_file_says(start_server, start_fake_s3_server, whose):
    file = ROOT / "openapi.yaml" if whose == "ours" else os.environ.get(APACHE_FILE)
    if not file:
        pytest.skip(f"set {APACHE_FILE} to the path of Iceberg's rest-catalog-open-api.yaml")
    server, contract = start_server(), Contract(file)
    server.http.hooks["response"].append(contract.check)
    make_every_change(server.http)
    read_everything(server.http, server.new_namespace())
    signer = start_fake_s3_server(*WITH_AUTH, "--remote-signing", "--sign-for-lax-store")
    signer.http.hooks["response"].append(contract.check)
    table = RawTable(signer.http, signer.new_namespace()).create()
    loaded = ok(signer.http.get(table.path, headers=SIGN))
    uri = loaded["metadata-location"].replace("s3:/", loaded["config"]["s3.endpoint"])
    signer.http.post(table.path + "/sign", json={"method": "GET", "uri": uri, "headers": {}})
    signer.http.get(table.path + "/credentials")

    endpoints = set(ok(server.http.get("/v1/config"))["endpoints"])
    assert endpoints <= set(contract.operations)
    # Only a plan too large for this test has further tasks to fetch.
    assert [name.split("/")[-1] for name in endpoints - contract.succeeded] == ["tasks"]


def test_schemathesis_finds_no_fault(start_server, tmp_path):
    server = start_server()
    namespace = server.new_namespace()
    fill(server.http, namespace)
    # With names that exist, requests get past the lookups. Nothing may take those names away.
    names = {"prefix": "main", "namespace": namespace, "table": "t", "view": "v", "function": "f"}
    settings = "".join(f'"path.{key}" = "{value}"\n' for key, value in names.items())
    (tmp_path / "schemathesis.toml").write_text("[parameters]\n" + settings)
    command = [sys.executable, "-m", "schemathesis.cli", "run", ROOT / "openapi.yaml"]
    command += ["--url", server.url, "--seed=1", "--max-examples=10", "--phases=fuzzing"]
    command += ["--generation-database=none", "--suppress-health-check=all", "--no-color"]
    command += [
        "--checks=not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance,response_headers_conformance"
    ]
    command += ["--exclude-operation-id=createStream"]  # It would dial the brokers that it made up.
    removals = "^(drop|unregister)"
    for selection in ("exclude", "include"):
        run = subprocess.run(
            [*command, f"--{selection}-operation-id-regex={removals}"],
            env=clean_environment(),
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert run.returncode == 0, run.stdout + run.stderr
    assert not RawView(server.http, namespace).exists()
