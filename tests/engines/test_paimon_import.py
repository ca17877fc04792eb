"""Append tables that real Paimon wrote import equal to what it reads."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from tests.support.imports import imported, importing_server  # noqa: F401
from tests.support.other_formats import write_paimon_samples

# ruff: noqa: F811 (the fixture is imported)
pytestmark = pytest.mark.engines


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    write_paimon_samples(folder := tmp_path_factory.mktemp("paimon"))
    return folder


def place(written, name, subject):
    shutil.copytree(written / "db.db" / name, subject.folder, dirs_exist_ok=True)


def test_partitions_through_a_rename_a_drop_and_an_overwrite(written, imported):
    place(written, "parts", imported)
    for later in ("snapshot/snapshot-2", "schema/schema-1", "schema/schema-2"):
        (imported.folder / later).unlink()
    imported.take("paimon", key=["id"])
    imported.assert_holds(pq.read_table(written / "parts-first"))
    assert [field.name for field in imported.load().spec().fields] == ["p", "day", "n"]
    shutil.copy(written / "db.db/parts/schema/schema-1", imported.folder / "schema")
    imported.take("paimon")
    assert imported.get(0)["w"] == "old"
    place(written, "parts", imported)
    assert imported.take("paimon")["source-version"] == "2"
    imported.assert_holds(pq.read_table(written / "parts-last"))
    assert [row and row["price"] for row in imported.lookup([{"id": 20}, {"id": 3}])] == [
        "free",
        None,
    ]
    assert imported.take("paimon")["added-snapshots"] == 0
    snapshot = imported.folder / "snapshot/snapshot-2"
    snapshot.write_text(json.dumps(json.loads(snapshot.read_text()) | {"totalRecordCount": 12}))
    imported.assert_refused("paimon", "counts other rows")


def test_what_a_later_paimon_wrote_through_a_rename(paimon, imported, tmp_path):
    name = ".".join(imported.identifier)
    paimon.act("create", name, "partition=p")
    for step in (["write", "1=a", "2=b", "3=c"], ["rename", "v", "w"], ["write", "4=d"]):
        paimon.act(step[0], name, *step[1:])
        paimon.act("export", name, tmp_path / "rows")
        folder = paimon.warehouse / f"{imported.identifier[0]}.db/t"
        shutil.copytree(folder, imported.folder, dirs_exist_ok=True)
        imported.take("paimon")
        imported.assert_holds(pq.read_table(tmp_path / "rows"))


@pytest.mark.parametrize("name", ["narrow", "wide"])
def test_deletion_vectors(written, imported, name):
    place(written, name, imported)
    (index,) = imported.folder.glob("index/index-*")
    whole = index.read_bytes()
    index.write_bytes(whole[:-6] + b"\x09" + whole[-5:])
    imported.assert_refused("paimon", "checksum")
    index.write_bytes(whole)
    imported.take("paimon")
    expected = pq.read_table(written / f"{name}-last")
    assert expected.num_rows == 8
    imported.assert_holds(expected)


@pytest.mark.parametrize(
    ("name", "words"), [("keyed", "it has a primary key"), ("orc", ".orc is not a Parquet file")]
)
def test_what_is_refused(written, imported, name, words):
    place(written, name, imported)
    imported.assert_refused("paimon", words)
