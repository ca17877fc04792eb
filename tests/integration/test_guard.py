"""Every route of the route table, tried by strangers and by principals with each privilege."""

import re
import subprocess

import pytest

from tests.support.accounts import GRANTS, PRINCIPALS, ROLES, WITH_AUTH, User, bearing, target
from tests.support.paths import BUILD
from tests.support.rest import RawTable, RawView, create_function, identifier, ok, refused
from tests.support.rest import table_change as change_of
from tests.support.server import Session
from tests.support.tables import eventually

OPEN = {"GET /healthz", "GET /readyz", "POST /v1/oauth/tokens", "GET /", "GET /console/{file}"}
# These answer every caller, with only what it may read.
FOR_ALL = {
    "GET /openapi.yaml",
    "GET /v1/config",
    "GET /v1/{prefix}/namespaces",
    "GET /frazil/v1/{prefix}/events",
    "GET /frazil/v1/{prefix}/dropped-tables",
    "GET /frazil/v1/{prefix}/tree",
    "GET /frazil/v1/jobs",
    "GET /frazil/v1/grants",
    "GET /frazil/v1/whoami",
    "GET /frazil/v1/refs",
    "GET /frazil/v1/refs/{name}",
    "GET /frazil/v1/refs/{name}/log",
    "GET /frazil/v1/refs/{name}/diff",
}
PRIVILEGES = ["read", "write", "manage"]
ENTRY = r"/(tables|views|functions)/\{\w+\}"


def needs(route):
    """The least privilege, and the narrowest place for it, as docs/security.md has them."""
    method, path = route.split()
    if route == "GET /metrics":
        return "read", "catalog"
    if re.search("/(streams|principals|roles|audit|register|register-view|import|refs)(/|$)", path):
        return "manage", "catalog"
    if path.endswith("/doctor"):
        return "manage", "entry" if "/tables/" in path else "catalog"
    if "/grants" in path:
        return "manage", "entry"
    if path.endswith(("/rename", "/restore")):
        return "manage", "namespace"
    place = "entry" if re.search(f"{ENTRY}|/jobs|/transactions", path) else "namespace"
    if method in ("GET", "HEAD"):
        return "read", "entry"
    if re.search(r"/(plan|plan/.*|tasks|metrics|sign|lookup)$", path):
        return "read", place
    dropped = method == "DELETE" and re.search(rf"({ENTRY}|\{{namespace\}})$", path)
    return "manage" if dropped or path.endswith(("/unregister", "/properties")) else "write", place


def guarded_routes():
    routes = subprocess.check_output([BUILD / "list_routes"], text=True).splitlines()
    assert set(routes) >= OPEN | FOR_ALL
    return [route for route in routes if route not in OPEN]


class Scene:
    """One of everything that a route can name."""

    def __init__(self, server):
        self.server, http = server, server.http
        self.namespace = namespace = server.new_namespace()
        table = RawTable(http, namespace).create()
        view = RawView(http, namespace).create()
        ok(create_function(http, namespace, "f"))
        job = ok(http.post(f"/frazil{table.path}/services/index?wait=true"))
        self.job, self.grant = job["id"], User(server).may("read", namespace, table="t").last_grant
        self.bodies = {
            "/namespaces": {"namespace": [namespace, "inner"]},
            "/transactions/commit": {"table-changes": [change_of(table)]},
            "/jobs": target(namespace, table="t") | {"service": "index"},
            "/grants": target(namespace, table="t") | {"privilege": "read", "role": "none"},
        }
        for path, entry in (("/tables/rename", table), ("/views/rename", view)):
            self.bodies[path] = {"source": identifier(entry), "destination": identifier(entry)}

    def user(self, privilege, place):
        user = User(self.server)
        if place == "entry":
            for entry in ({"table": "t"}, {"view": "v"}, {"function": "f"}):
                user.may(privilege, self.namespace, **entry)
            return user
        return user.may(privilege, self.namespace if place == "namespace" else None)

    def send(self, http, route):
        method, path = route.split()
        names = {"prefix": "main", "namespace": self.namespace, "table": "t", "view": "v"}
        names |= {"function": "f", "id": self.job if "/jobs" in path else self.grant["id"]}
        names |= {"name": "main"} if "/refs" in path else {}
        body = next((b for end, b in self.bodies.items() if path.endswith(end)), {})
        url = re.sub(r"\{(.+?)\}", lambda match: names.get(match[1], "x"), path)
        return http.request(method, url, json=body if method == "POST" else None)


def test_every_route_is_closed_to_strangers(start_server):
    server = start_server(*WITH_AUTH, "--token-seconds", "1")
    scene, expired, revoked = Scene(server), User(server), User(server).may("manage")
    expired.may("manage")
    ok(server.http.post(f"{revoked.path}/revoke"))
    eventually(lambda: expired.http.get("/v1/config").status_code == 401)
    forged = expired.token[:-1] + ("0" if expired.token[-1] != "0" else "1")
    strangers = [Session(server.url), expired.http, revoked.http]
    strangers += [bearing(server, token) for token in ("", "nonsense", forged, "frt_0_00")]
    for route in guarded_routes():
        for stranger in strangers:
            reply = scene.send(stranger, route)
            assert reply.status_code == 401, route
            assert reply.headers["WWW-Authenticate"].startswith("Bearer")
            assert scene.namespace not in reply.text
    for path in ("/healthz", "/readyz"):
        ok(strangers[0].get(path))


def test_every_route_is_closed_to_a_principal_with_grants_elsewhere(guarded):
    scene, elsewhere = Scene(guarded), Scene(guarded)
    for user in (User(guarded), elsewhere.user("manage", "namespace")):
        for route in guarded_routes():
            reply = scene.send(user.http, route)
            assert reply.status_code == (200 if route in FOR_ALL else 403), route
            assert route not in FOR_ALL or scene.namespace not in reply.text, route


@pytest.mark.parametrize("place", ["entry", "namespace", "catalog"])
@pytest.mark.parametrize("privilege", PRIVILEGES)
def test_a_grant_opens_just_the_routes_that_it_should(guarded, privilege, place):
    places = ["entry", "namespace", "catalog"]
    scene = Scene(guarded)
    user = scene.user(privilege, place)
    for route in set(guarded_routes()) - FOR_ALL:
        least, narrowest = needs(route)
        is_granted = PRIVILEGES.index(privilege) >= PRIVILEGES.index(least)
        is_granted &= places.index(place) >= places.index(narrowest)
        reply = scene.send(user.http, route)
        assert (reply.status_code != 403) == is_granted, (route, reply.text)
        assert reply.status_code < 500 and reply.status_code != 401
        if reply.ok and (route.startswith("DELETE") or route.endswith("/unregister")):
            scene = Scene(guarded)
            user = scene.user(privilege, place)


def test_a_refusal_does_not_tell_what_exists(guarded):
    scene, user = Scene(guarded), User(guarded)
    RawTable(guarded.http, scene.namespace, "a+b").create()
    tables = f"/v1/namespaces/{scene.namespace}/tables"
    pairs = [(f"{tables}/{{}}", "t", "u"), (f"{tables}/{{}}", "a+b", "c+d")]
    pairs += [("/v1/namespaces/{}/tables", scene.namespace, "missing")]
    pairs += [("/frazil/v1/jobs/{}", scene.job, "987654321")]
    pairs += [(GRANTS + "/{}", scene.grant["id"], "987654321")]
    pairs += [(PRINCIPALS + "/{}", user.name, "nobody"), (ROLES + "/{}", "a", "b")]
    for path, there, missing in pairs:
        replies = [user.http.get(path.format(name)) for name in (there, missing)]
        refused(replies[0], 403, "has no grant", "ForbiddenException")
        assert replies[1].text in (replies[0].text, swap(replies[0].text, there, missing))


def swap(text, old, new):
    return text.replace(f'{old}"', f'{new}"', 1)


def test_a_strangers_body_is_not_waited_for(guarded):
    table = RawTable(guarded.http, guarded.new_namespace()).create()
    request = f"POST /frazil{table.path}/rows".encode()
    code, _ = guarded.send_raw(request, b"Content-Length: 10000000000")
    assert code == 401
