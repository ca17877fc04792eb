"""Metrics, logs, request ids, and who a client is behind a proxy."""

import re
import signal
from urllib.parse import quote

import pytest

from tests.support.accounts import ROOT_CREDENTIAL, TOKENS, WITH_AUTH, User, bearing, token_for
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.observing import Metrics, logged
from tests.support.paths import ROOT
from tests.support.rest import RawTable, append_change, local_path, ok, transact
from tests.support.server import Server, Session
from tests.support.tables import eventually

ID = "X-Request-Id"
TABLE = "/v1/{prefix}/namespaces/{namespace}/tables/{table}"
HOSTILE = 'x"} 1\r\n2026-01-01T00:00:00.000Z error forged \\ \x1b[2J \u2028 %s%n 한글'
PROXIES = ["--trusted-proxy=127.0.0.1", "--trusted-proxy=10.1.0.0/17", "--trusted-proxy=fd00::/8"]


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    flags = [*WITH_AUTH, *PROXIES, "--log-format=json", "--access-log"]
    running = Server(tmp_path_factory.mktemp("server"), flags).start()
    yield running
    running.stop()


def access_line(server, reply):
    def lines():
        return [line for line in logged(server, reply.headers[ID]) if line["message"] == "request"]

    return eventually(lines)[0]


def test_metrics_count_what_happened(start_server):
    server = start_server()
    raw = RawTable(server.http, server.new_namespace())
    assert not raw.exists()
    stale = raw.create(properties={"frazil.services.enabled": "false"}).metadata
    raw.append()
    assert raw.try_append(stale)[1].status_code == 409
    assert transact(server.http, append_change(raw)).status_code == 204
    engine = new_table(server, 2, {"frazil.commit.rebase": "appends"})
    engine.append(keyed_rows(1))
    engine.stage(engine.data_file(keyed_rows(2)))
    Engine(engine.subject).append(keyed_rows(3))
    ok(engine.send())
    engine.subject.run("compact", full=True)
    server.http.get("/nothing")

    metrics = Metrics(server)
    commits = ("commits_total", "commit_conflicts_total", "commit_rebases_total")
    assert [metrics.total(name) for name in commits] == [6, 1, 1]
    assert metrics.total("jobs_ended_total", service="compact", state="completed") == 1
    assert metrics.total("store_calls_total", operation="write", outcome="ok") >= 8
    assert metrics.total("store_calls_total", outcome="failed") == 0
    assert metrics.total("store_read_bytes_total") and metrics.total("store_written_bytes_total")
    assert metrics.total("http_connections") >= 1
    assert metrics.total("http_requests_total", method="HEAD", route=TABLE, code="404") == 1
    assert metrics.total("http_requests_total", route="other") == 1

    post = {"method": "POST", "route": TABLE}
    assert metrics.total("http_requests_total", **post, code="409") == 1
    buckets = [s for s in metrics.samples if post.items() < s.labels.items() and "le" in s.labels]
    for column in ([float(s.labels["le"]) for s in buckets], [s.value for s in buckets]):
        assert column == sorted(column)
    count = metrics.total("http_request_duration_seconds_count", **post)
    assert count == buckets[-1].value == metrics.total("http_requests_total", **post) == 5
    assert metrics.total("http_request_duration_seconds_sum", **post) > 0

    manual = (ROOT / "docs/operations.md").read_text()
    for family in metrics.families:
        assert family.type != "unknown" and family.documentation
        assert f"`{family.name}" in manual


def test_the_index_backlog_shows_until_it_is_gone(start_server):
    server = start_server()
    engine = new_table(server)
    file = engine.data_file(keyed_rows(1, 2, 3))
    engine.stage(file)
    ok(engine.send())
    for path in server.warehouse.rglob("*.parquet"):
        path.rename(path.with_suffix(".away"))
    engine.subject.set_properties({"frazil.services.enabled": "true"})
    eventually(lambda: Metrics(server).total("jobs_ended_total", service="index", state="failed"))
    assert Metrics(server).total("index_backlog_rows") == 3
    for path in server.warehouse.rglob("*.away"):
        path.rename(path.with_suffix(".parquet"))
    engine.subject.run("index")
    assert Metrics(server).total("index_backlog_rows") == 0


def test_a_request_id_is_the_clients_if_it_is_well_formed(server):
    def id_for(given):
        return server.http.get("/nothing", headers={ID: given}).headers[ID]

    assert id_for("Root=1-abc_D.e:f") == "Root=1-abc_D.e:f"
    made = [id_for(given) for given in (None, None, "", "a b", 'a"', "a]", "é", "x" * 129)]
    assert len(set(made)) == len(made) and all(re.fullmatch("[0-9a-f]{16}", i) for i in made)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_the_lines_of_a_request_share_its_id_and_cannot_be_forged(start_server, log_format):
    server = start_server("--log-format", log_format, "--access-log", "--log-level=error")
    table = RawTable(server.http, server.new_namespace(), "t")
    location = f"{server.warehouse}/{HOSTILE}"
    file = table.create(location=location).load()["metadata-location"]
    server.stop()
    assert "stopping" not in server.log
    local_path(file).write_text("damaged")
    server.start()
    assert server.http.get(table.path, headers={ID: "mine"}).status_code == 422
    server.send_raw(b'G"T /\xff\x1b"', f"{ID}: raw".encode())
    server.stop()

    assert "\x1b" not in server.log and len(server.log.splitlines()) == 4
    if log_format == "json":
        error, access = logged(server, "mine")
        assert error["level"] == "error" and HOSTILE in error["message"]
        assert (access["path"], access["code"], access["method"]) == (table.path, 422, "GET")
        assert [line["path"] for line in logged(server, "raw")] == ['/\ufffd\x1b"']
    else:
        assert re.search(r"Z error \[mine\] GET .*\\x0d\\x0a2026", server.log)
        assert f'Z info [mine] request method="GET" path="{table.path}" code=422' in server.log
        assert r'method="G\"T" path="/\xff\x1b\""' in server.log


def test_names_stay_out_of_headers_and_metrics(watched):
    name = quote(HOSTILE, safe="")
    for path in (f"/v1/namespaces/{name}/tables/{name}", f"/{name}", f"/v1/{name}/namespaces"):
        reply = watched.http.get(path)
        assert reply.status_code in (400, 404) and "forged" not in str(reply.headers)
        assert access_line(watched, reply)["path"] == path
    watched.send_raw(b"forged /healthz")
    assert "forged" not in Metrics(watched).text


def test_the_access_log_names_the_caller_and_no_secret(watched):
    user = User(watched)
    token, secret = token_for(watched, user.credential), user.credential.split(":")[1]
    Session(watched.url).post(TOKENS, params={"client_id": user.name, "client_secret": secret})
    Session(watched.url, f"{secret}:{user.name}").get("/v1/config")
    line = access_line(watched, bearing(watched, token).get("/v1/config"))
    assert (line["principal"], line["code"], line["address"]) == (user.name, 200, "127.0.0.1")
    for hidden in (token, secret, ROOT_CREDENTIAL.split(":", 1)[1]):
        assert hidden not in watched.log


def test_by_default_requests_are_not_logged_and_a_hangup_is_harmless(start_server):
    server = start_server()
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: "ignoring SIGHUP" in server.log)
    request_id = server.http.get("/healthz").headers[ID]
    server.stop()
    assert request_id not in server.log


@pytest.mark.parametrize(
    ("forwarded", "client"),
    [
        (["192.0.2.1"], "192.0.2.1"),
        (["198.51.100.9, 192.0.2.1"], "192.0.2.1"),
        (["198.51.100.9", "192.0.2.1:4711"], "192.0.2.1"),
        (["192.0.2.1, 10.1.127.255", "fd12::1"], "192.0.2.1"),
        (["192.0.2.1, 10.1.128.0"], "10.1.128.0"),
        (["[2001:DB8:0::1]:80, ::ffff:10.1.0.1"], "2001:db8::1"),
        (["192.0.2.1, unknown"], "127.0.0.1"),
        ([""], "127.0.0.1"),
    ],
)
def test_trusted_proxies_name_the_client(watched, forwarded, client):
    request_id = f"{len(watched.log)}"
    headers = [f"{ID}: {request_id}", *(f"x-forwarded-for: {hops}" for hops in forwarded)]
    watched.send_raw(b"GET /healthz", *map(str.encode, headers))
    assert eventually(lambda: logged(watched, request_id))[0]["address"] == client


def test_the_audit_log_and_the_throttle_believe_only_trusted_proxies(watched, guarded):
    def ask(server, credential, address):
        session = Session(server.url, credential)
        return session.get("/v1/config", headers={"X-Forwarded-For": address}).status_code

    def audited(server):
        return server.http.get("/frazil/v1/audit").text

    user, direct = User(watched), User(guarded)
    eventually(lambda: ask(watched, f"{user.name}:guess", "192.0.2.7") == 429)
    assert ask(watched, user.credential, "192.0.2.8") == 200
    eventually(lambda: '"192.0.2.7"' in audited(watched))
    assert ask(guarded, f"{direct.name}:guess", "192.0.2.7") == 401
    eventually(lambda: direct.name in audited(guarded))
    assert "192.0.2.7" not in audited(guarded)
