"""Tokens from an outside issuer."""

import hashlib
import hmac
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.utils import base64url_encode
from pyiceberg.catalog.rest import RestCatalog

from tests.support.accounts import GRANTS, ROLES, TOKENS, WITH_AUTH, User, bearing, target
from tests.support.issuer import Issuer, new_key
from tests.support.rest import RawTable, ok, refused
from tests.support.server import Server
from tests.support.tables import eventually

ALGORITHMS = ["RS256", "RS512", "PS256", "PS384", "ES256", "ES384", "ES512", "EdDSA"]
pytestmark = pytest.mark.filterwarnings("ignore:The RSA key")


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as running:
        for algorithm in ALGORITHMS:
            running.add_key(algorithm, algorithm)
        running.add_key("short", "RS256", bits=1024)
        running.add_key("for encryption", "RS256", use="enc")
        running.add_key("for another algorithm", "RS256", alg="PS256")
        yield running


@pytest.fixture(scope="module")
def server(issuer, tmp_path_factory):
    flags = [*WITH_AUTH, *issuer.flags, "--oidc-roles-claim", "realm_access.roles"]
    running = Server(tmp_path_factory.mktemp("server"), flags).start()
    yield running
    running.stop()


def whoami(server, token):
    return bearing(server, token).get("/frazil/v1/whoami")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_is_checked(server, issuer, algorithm):
    token = issuer.token(algorithm, aud=["other", "frazil"])
    assert ok(whoami(server, token))["name"] == "oidc:ada"
    head, _, signature = token.split(".")
    other_claims = issuer.token(algorithm, sub="eve").split(".")[1]
    for forged in (f"{head}.{other_claims}.{signature}", token[:-8], token.removesuffix(signature)):
        refused(whoami(server, forged), 401, "not signed by a key")


def test_a_claim_gives_roles_and_a_name_gives_nothing(server, issuer):
    table = RawTable(server.http, server.new_namespace()).create()
    ok(server.http.post(ROLES, json={"name": "analysts"}))
    grant = {"role": "analysts", "privilege": "read"} | target(table.namespace)
    ok(server.http.post(GRANTS, json=grant))
    token = issuer.token("RS256", realm_access={"roles": ["offline_access", 7, "analysts"]})
    catalog = RestCatalog("frazil", uri=server.url, token=token)
    assert catalog.list_tables(table.namespace) == [(table.namespace, "t")]
    assert bearing(server, token).delete(table.path).status_code == 403
    for name in ("admin", User(server).may("manage").name):
        namesake = issuer.token("RS256", sub=name, roles=["analysts"])
        assert bearing(server, namesake).get(table.path).status_code == 403


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"iss": "http://127.0.0.1:1/realm"}, "another issuer"),
        ({"iss": None}, "another issuer"),
        ({"aud": ["frazil2"]}, "another audience"),
        ({"aud": None}, "another audience"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "no expiry"),
        ({"exp": "99999999999"}, "no expiry"),
        ({"nbf": 1e300}, "not valid yet"),
        ({"sub": None}, 'no claim "sub"'),
    ],
)
def test_claims_are_checked(server, issuer, changes, words):
    refused(whoami(server, issuer.token("ES256", **changes)), 401, words)


def test_a_token_cannot_choose_how_it_is_checked(server, issuer):
    public = issuer.keys["RS256"][1].public_key()
    pem = public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    for algorithm in ("HS256", "none"):
        parts = ({"alg": algorithm, "kid": "RS256"}, issuer.claims())
        text = b".".join(base64url_encode(json.dumps(part).encode()) for part in parts)
        signature = base64url_encode(hmac.digest(pem, text, hashlib.sha256))
        refused(whoami(server, (text + b"." + signature).decode()), 401, "not signed with")

    own = new_key("ES256")
    header = {"jku": f"{issuer.url}/own", "kid": "ES256"}
    header["jwk"] = jwt.get_algorithm_by_name("ES256").to_jwk(own.public_key(), as_dict=True)
    tokens = [jwt.encode(issuer.claims(), own, "ES256", header)]
    tokens += [issuer.token(key) for key in ("short", "for encryption", "for another algorithm")]
    for token in tokens:
        refused(whoami(server, token), 401, "not signed by a key")
    assert "/realm/own" not in issuer.asked
    for nonsense in ("a.b.c", "..", "e30.e30.", "W10.W10.AA"):
        assert whoami(server, nonsense).status_code == 401


def test_a_token_ends_when_it_says_and_is_not_prolonged(server, issuer):
    token = issuer.token("EdDSA", exp=time.time() + 3)
    form = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": token}
    answer = ok(bearing(server, token).post(TOKENS, data=form))
    assert answer["access_token"] == token and answer["expires_in"] <= 3
    eventually(lambda: whoami(server, token).status_code == 401)


def test_new_keys_are_fetched_and_known_ones_outlast_an_outage(start_server):
    with Issuer() as issuer:
        issuer.add_key("first", "ES256")
        server = start_server(*WITH_AUTH, *issuer.flags)
        ok(whoami(server, issuer.token("first")))
        issuer.add_key("second", "ES256")
        issuer.is_down = True
        eventually(lambda: whoami(server, issuer.token("second")).status_code == 503)
        assert "answers 503" in server.log
        ok(whoami(server, issuer.token("first", sub="new")))
        issuer.is_down = False
        eventually(lambda: whoami(server, issuer.token("second")).status_code == 200)
        assert len(issuer.asked) == 5  # Not once for each try.
