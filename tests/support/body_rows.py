"""Runs the body_rows tool, which reads a request body as the server does."""

import itertools
import json
import subprocess
from pathlib import Path
from typing import Any

from tests.support.paths import BUILD

INVALID, TOO_LARGE = 2, 3
Json = dict[str, Any]


def schema_of(**columns: Any) -> Json:
    """A type is its name, {name: type} for a struct, [element], or (key, value) for a map.

    A name that ends in ! is required, and a column called `id` is the key.
    """
    ids = itertools.count(1)

    def spell(kind: Any) -> Any:
        if isinstance(kind, str):
            return kind.removesuffix("!")
        if isinstance(kind, list):
            element = {"element-id": next(ids), "element-required": is_required(kind[0])}
            return {"type": "list", "element": spell(kind[0]), **element}
        if isinstance(kind, tuple):
            key = {"key-id": next(ids), "key": spell(kind[0])}
            value = {"value-id": next(ids), "value": spell(kind[1]), "value-required": False}
            return {"type": "map", **key, **value}
        return {"type": "struct", "fields": [field(*item) for item in kind.items()]}

    def is_required(kind: Any) -> bool:
        return isinstance(kind, str) and kind.endswith("!")

    def field(name: str, kind: Any) -> Json:
        required = is_required(kind) or name == "id"
        return {"id": next(ids), "name": name, "required": required, "type": spell(kind)}

    schema: Json = spell(columns)
    key = [column["id"] for column in schema["fields"] if column["name"] == "id"]
    return schema | {"identifier-field-ids": key}


def types_of(kind: Any) -> Any:
    """The reverse of schema_of(), without what is required."""
    if isinstance(kind, str):
        return kind
    if kind["type"] == "list":
        return [types_of(kind["element"])]
    if kind["type"] == "map":
        return (types_of(kind["key"]), types_of(kind["value"]))
    return {field["name"]: types_of(field["type"]) for field in kind["fields"]}


class Bodies:
    """Options are the tool's, with _ for -. Without a schema, one is inferred."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(
        self, body: str | bytes, schema: Json | None = None, **options: object
    ) -> subprocess.CompletedProcess[bytes]:
        path = self.folder / "body"
        path.write_bytes(body.encode() if isinstance(body, str) else body)
        if schema is not None:
            (self.folder / "schema.json").write_text(json.dumps(schema))
            options["schema"] = self.folder / "schema.json"
        named = [f"{name.replace('_', '-')}={value}" for name, value in options.items()]
        command = [str(BUILD / "body_rows"), str(path), *named]
        result = subprocess.run(command, capture_output=True, timeout=120)
        assert result.returncode in (0, INVALID, TOO_LARGE), result.stderr.decode(errors="replace")
        return result

    def rows(self, body: str | bytes, schema: Json | None = None, **options: object) -> list[Any]:
        result = self.run(body, schema, **options)
        assert result.returncode == 0, result.stderr.decode(errors="replace")
        return [json.loads(line) for line in result.stdout.splitlines()]

    def column(self, body: str | bytes, kind: Any, **options: object) -> list[Any]:
        """The values of a body whose one column is called v."""
        return [row["v"] for row in self.rows(body, schema_of(v=kind), **options)]

    def schema(self, body: str | bytes, schema: Json | None = None, **options: object) -> Any:
        return self.rows(body, schema, show="schema", **options)[0]

    def refusal(
        self, body: str | bytes, schema: Json | None = None, code: int = INVALID, **options: object
    ) -> str:
        result = self.run(body, schema, **options)
        assert result.returncode == code, (result.stdout[:500], result.stderr)
        return result.stderr.decode(errors="replace").strip()
