"""Credentials and tokens as clients send them, and the server that has none."""

import base64
import re
import subprocess

import pyarrow as pa
import pytest
from pyiceberg.exceptions import ForbiddenError, OAuthError

from tests.support import duck
from tests.support.accounts import (
    PRINCIPALS,
    ROOT_CREDENTIAL,
    TOKENS,
    WITH_AUTH,
    User,
    bearing,
    token_for,
)
from tests.support.rest import ok, refused
from tests.support.server import BINARY, Session, clean_environment
from tests.support.tables import eventually

WHOAMI = "/frazil/v1/whoami"
ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
CREDENTIALS = {"grant_type": "client_credentials"}
ROWS = pa.table({"id": [1, 2]})


def exchange(http, subject):
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange"}
    form |= {"subject_token": subject, "subject_token_type": ACCESS_TOKEN, "scope": "catalog"}
    return http.post(TOKENS, data=form)


def name_of(server, token):
    return ok(bearing(server, token).get(WHOAMI))["name"]


def is_in(http):
    return {200: True, 401: False}[http.get(WHOAMI).status_code]


def oauth_error(reply):
    assert set(reply.json()) == {"error", "error_description"}
    return reply.status_code, reply.json()["error"]


def frazil(*arguments, **variables):
    environment = clean_environment() | variables
    return subprocess.run([BINARY, *arguments], env=environment, capture_output=True, text=True)


def test_a_credential_gets_a_token_in_each_clients_spelling(guarded):
    user, stranger = User(guarded), Session(guarded.url)
    name, secret = user.credential.split(":")
    replies = [
        stranger.post(TOKENS, data=CREDENTIALS | {"client_id": name, "client_secret": secret}),
        stranger.post(TOKENS, data=CREDENTIALS | {"client_secret": secret, "scope": "catalog"}),
        Session(guarded.url, user.credential).post(TOKENS, data=CREDENTIALS),
        bearing(guarded, "stale").post(TOKENS, data=CREDENTIALS | {"client_secret": secret}),
    ]
    for reply in replies:
        answer = ok(reply)
        assert name_of(guarded, answer.pop("access_token")) == name
        assert answer == {
            "token_type": "bearer",
            "expires_in": 3600,
            "issued_token_type": ACCESS_TOKEN,
        }
        assert reply.headers["Cache-Control"] == "no-store"
    assert name_of(guarded, token_for(guarded, ROOT_CREDENTIAL)) == "admin"


def test_refusals_have_oauths_shape_and_quote_no_secret(guarded):
    user, other, stranger = User(guarded), User(guarded), Session(guarded.url)
    secret = user.credential.split(":")[1]
    for form, expected in [
        (CREDENTIALS | {"client_id": other.name, "client_secret": secret}, "invalid_client"),
        (CREDENTIALS | {"client_id": user.name, "client_secret": secret[:-1]}, "invalid_client"),
        (CREDENTIALS | {"client_id": user.name, "client_secret": user.token}, "invalid_client"),
        (CREDENTIALS | {"client_id": user.name}, "invalid_client"),
        ({"grant_type": "password", "client_secret": secret}, "unsupported_grant_type"),
        ({"client_secret": secret}, "invalid_request"),
        (b"grant_type=client_credentials&client_secret=%ff", "invalid_request"),
    ]:
        reply = stranger.post(TOKENS, data=form)
        assert oauth_error(reply) == (401 if expected == "invalid_client" else 400, expected)
        assert secret[:-1] not in reply.text
    assert not is_in(bearing(guarded, secret))
    with pytest.raises(OAuthError, match="invalid_client"):
        guarded.catalog(credential=f"{user.name}:wrong")


def test_a_token_is_exchanged_as_java_does_it(start_server):
    server = start_server(*WITH_AUTH, "--token-seconds", "4")
    user, with_credential = User(server), Session(server.url, ROOT_CREDENTIAL)
    renewed = ok(exchange(user.http, user.token))["access_token"]
    assert renewed != user.token and name_of(server, renewed) == user.name

    # Trino asks for a user's token with an unsigned one. It must not get the client's own.
    unsigned = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJib2IifQ."
    for http in (user.http, with_credential):
        assert oauth_error(exchange(http, unsigned)) == (401, "invalid_grant")

    eventually(lambda: not is_in(user.http))
    assert oauth_error(exchange(user.http, user.token)) == (401, "invalid_grant")
    late = ok(exchange(Session(server.url, user.credential), user.token))["access_token"]
    assert name_of(server, late) == user.name


def test_pyiceberg_and_duckdb_sign_in_and_outlive_their_tokens(start_server):
    server = start_server(*WITH_AUTH, "--token-seconds", "3")
    namespace, hidden = server.new_namespace(), server.new_namespace()
    server.catalog().create_table((hidden, "secret"), ROWS.schema)
    user = User(server).may("write", namespace)
    catalog = user.catalog()
    table = catalog.create_table((namespace, "t"), ROWS.schema)
    duckdb = duck.connect("avro", "iceberg", "httpfs")
    name, secret = user.credential.split(":")
    duckdb.execute(
        f"attach '' as lake (type iceberg, endpoint '{server.url}', client_id '{name}',"
        f" client_secret '{secret}', oauth2_server_uri '{server.url}{TOKENS}')"
    )
    later = User(server)
    eventually(lambda: not is_in(later.http))

    table.append(ROWS)
    duckdb.execute(f"insert into lake.{namespace}.t values (3)")
    assert table.refresh().scan().to_arrow().sort_by("id")["id"].to_pylist() == [1, 2, 3]
    assert [row[1:3] for row in duckdb.sql("show all tables").fetchall()] == [(namespace, "t")]
    with pytest.raises(ForbiddenError, match="no grant to read table"):
        catalog.load_table((hidden, "secret"))


def test_secrets_are_rotated_with_a_grace_and_revoked_with_their_tokens(guarded):
    user = User(guarded)
    first = Session(guarded.url, user.credential)
    rotated = ok(guarded.http.post(f"{user.path}/rotate?grace-ms=60000"))
    second = Session(guarded.url, rotated["credential"])
    assert ["expires-ms" in secret for secret in rotated["secrets"]] == [True, False]
    assert is_in(first) and is_in(user.http) and is_in(second)
    assert ok(exchange(user.http, user.token))["expires_in"] <= 60

    third = Session(guarded.url, ok(guarded.http.post(f"{user.path}/rotate"))["credential"])
    assert [is_in(http) for http in (first, user.http, second, third)] == [False] * 3 + [True]

    token = ok(third.post(TOKENS, data=CREDENTIALS))["access_token"]
    assert ok(guarded.http.post(f"{user.path}/revoke"))["secrets"] == []
    assert not is_in(third) and not is_in(bearing(guarded, token))
    assert oauth_error(exchange(first, token))[0] == 401


def test_a_principal_made_again_has_nothing_of_the_old_one(guarded):
    user = User(guarded).may("manage")
    assert guarded.http.delete(user.path).status_code == 204
    again = ok(guarded.http.post(PRINCIPALS, json={"name": user.name}))
    assert not is_in(user.http)
    assert ok(Session(guarded.url, again["credential"]).get(WHOAMI))["on-catalog"] == "none"


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [("", 400, "empty"), ("a:b", 400, "colon"), ("a\nb", 400, "control"), ("admin", 409, "root")],
)
def test_names_that_a_principal_cannot_have(guarded, name, code, words):
    refused(guarded.http.post(PRINCIPALS, json={"name": name}), code, words)


def test_wrong_secrets_are_throttled_for_that_name_alone(guarded):
    user, other = User(guarded), User(guarded)
    guesser = Session(guarded.url, f"{user.name}:guess")
    codes = [guesser.post(TOKENS, data=CREDENTIALS).status_code for _ in range(5)]
    codes += [guesser.get(WHOAMI).status_code for _ in range(25)]
    assert codes[:10] == [401] * 10 and codes[10:].count(429) >= 15
    # Or a guesser would still learn when it was right. A try may just have come free.
    eventually(
        lambda: (
            guesser.get(WHOAMI).status_code == 429
            and Session(guarded.url, user.credential).get(WHOAMI).headers.get("Retry-After") == "6"
        )
    )
    assert is_in(user.http) and is_in(Session(guarded.url, other.credential))


def test_nothing_stored_or_logged_lets_anyone_in(start_server):
    server = start_server(*WITH_AUTH)
    users = [User(server), User(server)]
    root_token = token_for(server, ROOT_CREDENTIAL)
    Session(server.url, f"{users[0].credential}x").get(f"{WHOAMI}?access_token={users[1].token}")
    shown = server.http.get(PRINCIPALS).text + server.http.get("/frazil/v1/audit").text
    server.stop()
    kept = (shown + server.log).encode()
    kept += server.stored_bytes()
    texts = [root_token, *(u.token for u in users), *(u.credential for u in users)]
    for text in [ROOT_CREDENTIAL[6:], *(text[-64:] for text in texts)]:
        assert text.encode() not in kept and base64.b64encode(text.encode()) not in kept
    assert server.sql("SELECT count(DISTINCT salt) FROM secrets") == [(2,)]

    server.start()
    assert name_of(server, root_token) == "admin"
    server.flags[1] = "admin:another"
    server.restart()
    assert not is_in(bearing(server, root_token))
    assert name_of(server, users[0].token) == users[0].name


def test_a_generated_root_credential_is_shown_once(start_server):
    server = start_server("--generate-root")
    credential = re.search(r"root:frs_\w+", server.log)[0]
    server.restart()
    assert "frs_" not in server.log and not is_in(server.http)
    assert ok(Session(server.url, credential).get(WHOAMI))["on-catalog"] == "manage"


def test_commands_sign_in(guarded):
    command = ("stream", "list", "--server", guarded.url)
    assert "needs a token" in frazil(*command).stderr
    assert frazil(*command, FRAZIL_CREDENTIAL=ROOT_CREDENTIAL).returncode == 0
    assert "no grant to manage" in frazil(*command, "--token", User(guarded).token).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--root-credential", "hunter2"], "must be ID:SECRET"),
        (["--root-credential", "a:hunter2", "--no-auth"], "contradicts"),
        (["--oidc-issuer", "https://127.0.0.1:1"], "needs --root-credential"),
        ([*WITH_AUTH, "--oidc-issuer", "https://127.0.0.1:1"], "needs an audience"),
        ([*WITH_AUTH, "--oidc-issuer", "http://x.invalid", "--oidc-audience", "a"], "https://"),
    ],
)
def test_settings_that_would_be_unsafe_are_refused(tmp_path, flags, words):
    run = frazil("serve", "--listen", "127.0.0.1:0", "--data-dir", tmp_path, *flags)
    assert run.returncode == 2 and words in run.stderr and "hunter2" not in run.stderr


def test_without_authentication_a_web_page_cannot_use_the_server(start_server):
    server = start_server("--allow-host", "lake.test")
    here = f"127.0.0.1:{server.port}"

    def create(name, **headers):
        return server.http.post("/v1/namespaces", json={"namespace": [name]}, headers=headers)

    for host in ("evil.test", f"127.0.0.1.evil.test:{server.port}", "localhost.evil.test"):
        refused(create("no", Host=host), 403, "--allow-host")
        refused(server.http.get("/v1/namespaces", headers={"Host": host}), 403, host)
    for origin in ("https://evil.test", "null", "http://127.0.0.1:1", f"http://{here}.evil.test"):
        refused(create("no", Origin=origin), 403, "requests from the page")
    ok(create("a", Origin=f"http://{here}"))
    ok(create("b", Host="LocalHost:9"))
    ok(create("c", Host=f"[::1]:{server.port}"))
    ok(create("d", Host="lake.test:443", Origin="https://lake.test"))
    assert ok(server.http.get("/v1/namespaces"))["namespaces"] == [["a"], ["b"], ["c"], ["d"]]
    assert oauth_error(server.http.post(TOKENS, data=CREDENTIALS)) == (400, "invalid_request")
