"""Tables that real Hudi wrote import equal to what it reads."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from tests.support.imports import imported, importing_server  # noqa: F401
from tests.support.other_formats import run_hudi

# ruff: noqa: F811 (the fixture is imported)
pytestmark = pytest.mark.engines

SCRIPT = """
set hoodie.metadata.enable=false;
create table cow (id long, v string, at timestamp, price decimal(9, 2), tags array<string>,
    p string) using hudi partitioned by (p) location '{0}/cow'
    tblproperties (primaryKey = 'id');
insert into cow select id, 'old', timestamp '2024-01-01 01:02:03.000004', id / 4, array('t'),
    element_at(array('a b', 'c', 'gone', null), int(id % 4) + 1) from range(12);
insert overwrite directory '{0}/cow-first' using parquet select * from cow;
update cow set v = 'new' where id = 4;
delete from cow where id = 1;
alter table cow add columns (n int);
insert overwrite cow partition (p = 'gone') (id, v, n) values (20, 'instead', 7);
insert overwrite directory '{0}/cow-last' using parquet select * from cow;

set hoodie.metadata.enable=true;
create table mor (id long, v string) using hudi location '{0}/mor'
    tblproperties (type = 'mor', primaryKey = 'id');
insert into mor values (1, 'old'), (2, 'old');
update mor set v = 'in a log' where id = 1;
insert overwrite directory '{0}/mor-last' using parquet
    select * from hudi_query('mor', 'read_optimized');

set hoodie.metadata.enable=false;
set hoodie.write.table.version=6;
create table six (id long, v string) using hudi location '{0}/six'
    tblproperties (primaryKey = 'id', hoodie.write.table.version = '6', hoodie.table.version = '6');
insert into six values (1, 'old'), (2, 'old');
update six set v = 'new' where id = 1;
insert overwrite directory '{0}/six-last' using parquet select * from six;
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hudi")
    run_hudi(folder, SCRIPT.format(folder.as_uri()))
    return folder


def place(written, name, subject):
    shutil.copytree(written / name, subject.folder, dirs_exist_ok=True)
    return subject.folder / ".hoodie"


def test_copy_on_write_through_updates_deletes_and_an_overwrite(written, imported):
    timeline = place(written, "cow", imported) / "timeline"
    for completed in sorted(timeline.glob("[0-9]*_*"))[1:]:  # They are then still in flight.
        completed.unlink()
    imported.take("hudi")
    imported.assert_holds(pq.read_table(written / "cow-first"))
    assert imported.get(4)["v"] == "old"

    place(written, "cow", imported)
    assert imported.take("hudi")["added-snapshots"] == 1
    imported.assert_holds(pq.read_table(written / "cow-last"))
    assert [row and row["v"] for row in imported.lookup([{"id": 4}, {"id": 1}])] == ["new", None]
    assert len(list(imported.load().scan(row_filter="p = 'c'").plan_files())) == 1

    oldest = min(file.name[:17] for file in timeline.glob("[0-9]*"))
    for archived in timeline.glob(f"{oldest}*"):
        archived.unlink()
    assert imported.take("hudi")["added-snapshots"] == 0
    for kept in list(timeline.glob("[0-9]*_*")):  # As a restore to a savepoint can leave it.
        kept.with_suffix(".savepoint").touch()
    assert imported.take("hudi")["added-snapshots"] == 0

    (overwrite,) = timeline.glob("*_*.replacecommit")
    whole = overwrite.read_bytes()
    overwrite.write_bytes(whole[: whole.index(whole[-16:]) + 16])  # Only its header.
    imported.assert_refused("hudi", "has been cut")


def test_merge_on_read_only_when_its_view_is_named(written, imported):
    assert (place(written, "mor", imported) / "metadata").is_dir()
    imported.assert_refused("hudi", "hudi-read-optimized")
    imported.take("hudi-read-optimized")
    imported.assert_holds(pq.read_table(written / "mor-last"))


def test_the_older_timeline_and_what_is_refused(written, imported):
    properties = place(written, "six", imported) / "hoodie.properties"
    text = properties.read_text()
    for old, new, words in [
        ("table.version=6", "table.version=99", "hoodie.table.version above"),
        ("columns=false", "columns=true", "drop.partition.columns=true"),
        ("hoodie.table.name", "hoodie.bootstrap.base.path", "hoodie.bootstrap.base.path=six"),
    ]:
        properties.write_text(text.replace(old, new))
        imported.assert_refused("hudi", words)
    properties.write_text(text.replace("recordkey.fields=id", "recordkey.fields=point.x"))
    imported.take("hudi")
    assert not imported.load().schema().identifier_field_ids
    imported.assert_holds(pq.read_table(written / "six-last"))
    newest = max(imported.folder.glob("*.parquet"), key=lambda file: file.name.split("_")[2])
    shutil.copy(newest, newest.with_name(newest.name.replace("_0-", "_9-")))  # A task's first try.
    older = {"type": "record", "name": "r", "fields": [{"name": "id", "type": ["null", "long"]}]}
    service = {"operationType": "CLUSTER", "extraMetadata": {"schema": json.dumps(older)}}
    properties.with_name("30000101000000000.replacecommit").write_text(json.dumps(service))
    imported.take("hudi")
    imported.assert_holds(pq.read_table(written / "six-last"))
    newest.unlink()
    imported.assert_refused("hudi", f"{newest.name}, which is missing")
