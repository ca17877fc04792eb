"""Principals and grants on a server that authenticates."""

import secrets
from typing import Any

from pyiceberg.catalog.rest import RestCatalog

from tests.support.rest import Json, ok
from tests.support.server import Server, Session

ROOT_CREDENTIAL = "admin:correct horse: battery+staple"
WITH_AUTH = ("--root-credential", ROOT_CREDENTIAL)
TOKENS = "/v1/oauth/tokens"
GRANTS = "/frazil/v1/grants"
PRINCIPALS = "/frazil/v1/principals"
ROLES = "/frazil/v1/roles"


def bearing(server: Server, token: str) -> Session:
    session = Session(server.url)
    session.headers["Authorization"] = f"Bearer {token}"
    return session


def token_for(server: Server, credential: str) -> str:
    name, secret = credential.split(":", 1)
    form = {"grant_type": "client_credentials", "client_id": name, "client_secret": secret}
    return ok(Session(server.url).post(TOKENS, data=form))["access_token"]


def target(namespace: str | None = None, **entry: str) -> Json:
    return {"namespace": namespace.split("\x1f"), **entry} if namespace else {"catalog": True}


class User:
    """A new principal with no grant. Its `http` bears a token."""

    def __init__(self, server: Server, *roles: str) -> None:
        self.server, self.name = server, f"user_{secrets.token_hex(6)}"
        self.path = f"{PRINCIPALS}/{self.name}"
        made = ok(server.http.post(PRINCIPALS, json={"name": self.name, "roles": roles}))
        self.credential = made["credential"]
        self.token = token_for(server, self.credential)
        self.http = bearing(server, self.token)

    def may(self, privilege: str, namespace: str | None = None, **entry: str) -> "User":
        """Grants on the catalog, a namespace or, as in `table="t"`, an entry."""
        body = {"principal": self.name, "privilege": privilege} | target(namespace, **entry)
        self.last_grant = ok(self.server.http.post(GRANTS, json=body))
        return self

    def catalog(self, **properties: Any) -> RestCatalog:
        """With none of the settings, such as S3 keys, that root's has."""
        settings = {"credential": self.credential, "oauth2-server-uri": self.server.url + TOKENS}
        return RestCatalog("frazil", uri=self.server.url, **(settings | properties))
