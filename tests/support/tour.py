"""A walk through every route that changes the catalog."""

from tests.support.rest import (
    Json,
    RawTable,
    RawView,
    create_function,
    ok,
    rename,
    table_change,
    transact,
    update,
)
from tests.support.server import Session, namespace_path


def set_property(value: str) -> Json:
    return update("set-properties", updates={"k": value})


def make_every_change(http: Session) -> None:
    """Ends with the catalog as empty as it was."""
    path = namespace_path("n")
    http.post("/v1/namespaces", json={"namespace": ["n"], "properties": {"a": "1"}})
    http.post(path + "/properties", json={"removals": ["a", "b"], "updates": {"c": "3"}})
    table, other, renamed = (RawTable(http, "n", name) for name in ("t", "u", "r"))
    table.try_create(stage_create=True)
    table.create()
    other.create()
    table.commit(set_property("1"))
    table.commit(set_property("1"))  # It changes nothing.
    table.append()
    transact(http, table_change(table, set_property("2")))
    transact(http, table_change(table, set_property("3")), table_change(other, set_property("3")))
    table.register(ok(http.post(table.path + "/unregister"))["metadata-location"])
    rename(table, renamed)
    renamed.drop()
    other.drop()

    view, moved = RawView(http, "n").create(), RawView(http, "n", "w")
    view.commit(set_property("1"))
    view.commit(set_property("1"))
    file = view.load()["metadata-location"]
    rename(view, moved)
    view.register(file)
    view.drop()
    moved.drop()
    create_function(http, "n", "f")
    http.delete(f"/frazil{path}/functions/f")
    http.delete(path)
