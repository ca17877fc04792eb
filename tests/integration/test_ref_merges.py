"""What a merge of catalog refs makes of things that both sides have changed."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from pyiceberg.types import LongType

from tests.support.feeds import ask, changes, head
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_rows, by_id, lineage, pyiceberg_rows
from tests.support.refs import BARE, Ref, assert_history_is_valid, outline, tidy
from tests.support.rest import (
    RawTable,
    RawView,
    field,
    ok,
    rename,
    replace_with,
    struct,
    view_version,
)
from tests.support.soundness import sound_rows
from tests.support.tables import Subject

VERSIONS = pytest.mark.parametrize("version", [2, 3])


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def forked(main, version=2, properties=None, **options):
    """A table with the ids 1 to 4 in two files, on main and on the branch `dev`."""
    ours = new_table(main, version, properties, **options).subject
    ours.write(keyed_rows(1, 2))
    ours.write(keyed_rows(3, 4))
    dev = main.branch("dev")
    return ours, dev.its(ours), dev


def line(subject):
    metadata = subject.metadata()
    parents = {s["snapshot-id"]: s.get("parent-snapshot-id") for s in metadata["snapshots"]}
    ids = [metadata["current-snapshot-id"]]
    while parents.get(ids[-1]):
        ids.append(parents[ids[-1]])
    return [str(i) for i in reversed(ids)]


def assert_merged(subject, rows):
    assert sound_rows(subject, range(12)) == by_id(rows) == pyiceberg_rows(subject)
    assert_history_is_valid(subject)
    if subject.metadata()["format-version"] == 3:
        row_ids = [row_id for row_id, _ in lineage(Engine(subject)).values()]
        assert len(set(row_ids)) == len(rows) and max(row_ids) < subject.metadata()["next-row-id"]


def only_conflict(dev, into="main"):
    (reason,) = dev.conflicts(into).values()
    return reason


@VERSIONS
def test_a_table_that_one_side_changed_is_taken_as_it_is(main, version):
    ours, theirs, dev = forked(main, version)
    start = head(ours)
    theirs.write(keyed_rows(2, 5, v="dev"))
    theirs.run("compact", full=True)
    theirs.load().update_schema().add_column("n", LongType()).commit()
    assert [combined for *_, combined in outline(dev.merge())] == [False]
    assert ours.metadata() == theirs.metadata()
    assert [change[:2] for change in changes(ours, start)] == [("-U", 2), ("+U", 2), ("+I", 5)]
    events = ok(main.http.get(f"{ours.path}/timeline"))["events"]
    assert [(e["action"], e["origin"]) for e in events[:3]] == [
        ("merge", "request"),
        ("commit", "service"),
        ("commit", "rows"),
    ]
    assert ours.write([{"id": 5, "v": "main"}]) == {"updated": 1}
    assert theirs.get(5)["v"] == "dev"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_appends_to_different_keys(main, version):
    ours, theirs, dev = forked(main, version)
    Engine(theirs).append(keyed_rows(5, 6))
    theirs.write(keyed_rows(7))
    ours.write(keyed_rows(8))
    expected_line, published = line(ours) + line(theirs)[2:], head(ours)
    before = lineage(Engine(ours)) if version == 3 else {}
    assert [combined for *_, combined in outline(dev.merge())] == [True]
    assert_merged(ours, keyed_rows(*range(1, 9)))
    assert line(ours) == expected_line
    assert [change[:2] for change in changes(ours, published)] == [("+I", 5), ("+I", 6), ("+I", 7)]
    assert not before or before.items() <= lineage(Engine(ours)).items()
    assert_rows(theirs, keyed_rows(*range(1, 8)))

    # Both go on, and are merged each way.
    theirs.write(keyed_rows(9))
    ours.write(keyed_rows(10))
    seen = head(theirs)
    main.merge("dev")
    assert_merged(theirs, keyed_rows(*range(1, 11)))
    assert [change[:2] for change in changes(theirs, seen)] == [("+I", 8), ("+I", 10)]
    dev.merge()
    assert_merged(ours, keyed_rows(*range(1, 11)))
    assert dev.merge()["changes"] == main.merge("dev")["changes"] == []


@VERSIONS
def test_appends_pass_upserts_compaction_and_cleaning(main, version):
    ours, theirs, dev = forked(main, version, BARE)
    for i in (5, 6, 7):
        theirs.write(keyed_rows(i))
    theirs.run("clean")
    assert len(theirs.metadata()["snapshots"]) == 1
    ours.write(keyed_rows(1, 8, v="main"))
    ours.write([{"id": 2}], op="delete")
    ours.run("compact", full=True)
    tidy(ours)
    dev.merge()
    dev.delete()
    tidy(ours)
    assert_merged(ours, keyed_rows(1, 8, v="main") + keyed_rows(3, 4, 5, 6, 7))


def test_appends_without_a_key(main):
    ours, theirs, dev = forked(main, schema=struct(field(1, "id", "long"), field(2, "v", "string")))
    for subject in (ours, theirs):
        subject.write(keyed_rows(5))
    dev.merge()
    assert_rows(ours, keyed_rows(1, 2, 3, 4, 5, 5))


@VERSIONS
@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
@pytest.mark.parametrize("cleaned", [False, True])
def test_any_write_passes_a_compaction(main, version, mode, cleaned):
    ours, theirs, dev = forked(
        main, version, {"frazil.write.mode": mode} | (BARE if cleaned else {})
    )
    before = lineage(Engine(ours)) if version == 3 else {}
    theirs.write(keyed_rows(2, 5, v="dev"))
    theirs.write([{"id": 3}], op="delete")
    ours.run("compact", full=True)
    if cleaned:  # Which takes the row map.
        tidy(ours)
    compacted = head(ours)
    dev.merge()
    assert_merged(ours, keyed_rows(1, 4) + keyed_rows(2, 5, v="dev"))
    assert line(ours)[-2:] == line(theirs)[-2:]
    assert (compacted in line(ours)) == (mode == "merge-on-read" and not cleaned)
    assert ask(ours, compacted).status_code == 200
    assert sorted(change[:2] for change in changes(ours, compacted, mode="latest")) == [
        ("+U", 2),
        ("+U", 5),
        ("-D", 3),
    ]
    after = lineage(Engine(ours)) if version == 3 else {}
    assert all(after[key][0] == before[key][0] for key in after.keys() & before.keys())
    dev.delete()
    tidy(ours)
    ours.write(keyed_rows(6))
    assert_merged(ours, keyed_rows(1, 4, 6) + keyed_rows(2, 5, v="dev"))


@VERSIONS
def test_both_sides_compact(main, version):
    ours, theirs, dev = forked(main, version)
    theirs.write(keyed_rows(5))
    theirs.run("compact", full=True)
    theirs.write(keyed_rows(5, 1, v="dev"))
    ours.run("compact", full=True)
    dev.merge()
    assert_merged(ours, keyed_rows(2, 3, 4) + keyed_rows(1, 5, v="dev"))


@VERSIONS
def test_a_compaction_on_the_source_yields_to_writes(main, version):
    ours, theirs, dev = forked(main, version)
    ours.run("compact", full=True)
    theirs.write(keyed_rows(1, v="dev"))
    assert main.merge("dev")["changes"] == []
    compacted = head(ours)
    dev.merge()
    assert compacted in line(ours)
    assert_merged(ours, keyed_rows(2, 3, 4) + keyed_rows(1, v="dev"))


def test_a_rollback_on_the_source(main):
    ours, theirs, dev = forked(main)
    ok(dev.http.post(f"{theirs.path}/rollback", params={"snapshot-id": line(ours)[0]}))
    ours.run("compact", full=True)
    dev.merge()
    assert_merged(ours, keyed_rows(1, 2))


def test_a_branchs_expiry_takes_no_snapshot_from_main(main):
    ours, theirs, dev = forked(main, properties=BARE)
    first = line(ours)[0]
    theirs.write(keyed_rows(5))
    theirs.run("clean")
    dev.merge()
    assert [change[:2] for change in changes(ours, first)] == [("+I", 3), ("+I", 4), ("+I", 5)]


def test_a_schema_change_passes_services_but_no_write(main):
    ours, theirs, dev = forked(main)
    theirs.load().update_schema().add_column("n", LongType()).commit()
    theirs.write([{"id": 5, "n": 7}])
    late = dev.tag("late")
    other = main.branch("other")
    other.its(ours).write(keyed_rows(6))
    assert "source changed its schema" in only_conflict(late, "other")
    assert "target changed its schema" in only_conflict(other, "dev")
    ours.run("compact", full=True)
    dev.merge()
    assert_merged(
        ours, [row | {"n": None} for row in keyed_rows(1, 2, 3, 4)] + [{"id": 5, "v": None, "n": 7}]
    )


def test_an_upgrade_to_v3_passes_a_compaction(main):
    ours, theirs, dev = forked(main)
    theirs.commit({"action": "upgrade-format-version", "format-version": 3})
    theirs.write(keyed_rows(1, 5, v="dev"))
    ours.run("compact", full=True)
    dev.merge()
    assert_merged(ours, keyed_rows(2, 3, 4) + keyed_rows(1, 5, v="dev"))


def test_properties_and_a_tables_own_tags_merge_by_name(main):
    ours, theirs, dev = forked(main, properties={"gone": "1"})
    theirs.write(keyed_rows(5))
    theirs.commit({"action": "remove-properties", "removals": ["gone"]})
    for subject, name in ((ours, "a"), (theirs, "b")):
        subject.set_properties({name: "1", "both": "alike"})
        ok(subject.server.http.post(f"{subject.path}/savepoints", json={"name": name}))
    dev.merge()
    metadata = ours.metadata()
    assert {"a", "b", "both"} == metadata["properties"].keys() & {"a", "b", "both", "gone"}
    assert [len(ours.rows(branch=name)) for name in ("a", "b", "main")] == [4, 5, 5]


def upsert(*ids):
    return lambda subject: subject.write(keyed_rows(*ids, v="new"))


def delete(key):
    return lambda subject: subject.write([{"id": key}], op="delete")


def append(key):
    return lambda subject: Engine(subject).append(keyed_rows(key))


def add_column(name):
    return lambda subject: subject.load().update_schema().add_column(name, LongType()).commit()


def set_property(value):
    return lambda subject: subject.set_properties({"k": value})


def drop(subject):
    RawTable(subject.server.http, *subject.identifier).drop()


def rename_to(name):
    def act(subject):
        http, namespace = subject.server.http, subject.identifier[0]
        assert rename(RawTable(http, namespace), RawTable(http, namespace, name)).status_code == 204

    return act


def tag_an_append(subject):
    append(6)(subject)
    ok(subject.server.http.post(f"{subject.path}/savepoints", json={"name": "audited"}))


def test_conflicts_are_all_listed_and_nothing_changes(main):
    cases = [
        (upsert(5), upsert(5), 'written the key {"id":5}'),
        (delete(1), append(1), 'written the key {"id":1}'),
        (upsert(1), upsert(2), "did more than append"),
        (upsert(5), delete(1), "did more than append"),
        (add_column("a"), add_column("b"), "both sides changed its schema"),
        (set_property("a"), set_property("b"), "its property k"),
        (upsert(1), drop, "source dropped it, and the target changed it"),
        (drop, upsert(1), "source changed it, and the target dropped it"),
        (rename_to("a"), rename_to("b"), "both sides renamed it"),
        (upsert(5), tag_an_append, "tag audited names a snapshot"),
    ]
    tables = [Subject.create(main) for _ in range(len(cases) + 1)]
    for table in tables:
        table.write(keyed_rows(1, 2))
    dev = main.branch("dev")
    for table, (on_main, on_dev, _) in zip(tables, cases, strict=False):
        on_main(table)
        on_dev(dev.its(table))
    dev.its(tables[-1]).write(keyed_rows(3))

    reasons = {name.split(".")[0]: reason for name, reason in dev.conflicts().items()}
    assert len(reasons) == len(cases)
    for table, (*_, words) in zip(tables, cases, strict=False):
        assert words in reasons[table.identifier[0]]
    assert_rows(tables[-1], keyed_rows(1, 2))


def test_conflicts_between_names(main):
    for name in ("a", "emptied", "gone"):
        ok(main.http.post("/v1/namespaces", json={"namespace": [name]}))
    RawView(main.http, "a").create()
    dev = main.branch("dev")
    for ref, sql in ((main, "select 2"), (dev, "select 3")):
        RawTable(ref.http, "a", "twice").create()
        ok(RawView(ref.http, "a").try_commit(*replace_with(view_version(sql))))
        ok(ref.http.post("/v1/namespaces", json={"namespace": ["alike"]}))
        ok(
            ref.http.post(
                "/v1/namespaces", json={"namespace": ["unlike"], "properties": {"k": sql}}
            )
        )
    RawView(main.http, "a", "mixed").create()
    RawTable(dev.http, "a", "mixed").create()
    RawTable(main.http, "a", "x y").create()
    RawTable(dev.http, "a", "x+y").create()
    RawTable(main.http, "emptied").create()
    RawTable(dev.http, "gone").create()
    assert (
        dev.http.delete("/v1/namespaces/emptied").ok and main.http.delete("/v1/namespaces/gone").ok
    )
    expected = {
        "a.mixed": "View with same name already exists",
        "a.twice": "Table already exists",
        "a.v": "both sides changed it",
        "a.x+y": "plus signs and spaces",
        "emptied": "not empty",
        "gone.t": "Namespace does not exist",
        "unlike": "both sides created it",
    }
    conflicts = dev.conflicts()
    assert conflicts.keys() == expected.keys()
    assert all(words in conflicts[name] for name, words in expected.items()), conflicts


def test_names_and_contents_merge_apart(main):
    ours, theirs, dev = forked(main)
    namespace = ours.identifier[0]
    Subject(main, namespace, "u").write(keyed_rows(9), create=True, key="id")
    main.merge("dev")
    for source, destination in ("tx", "ut", "xu"):  # They trade names.
        assert rename(
            RawTable(dev.http, namespace, source), RawTable(dev.http, namespace, destination)
        ).ok
    ours.write(keyed_rows(5))
    dev.merge()
    assert_rows(Subject(main, namespace, "u"), keyed_rows(1, 2, 3, 4, 5))
    assert_rows(ours, keyed_rows(9))
    assert_rows(theirs, keyed_rows(9))


@pytest.mark.parametrize("dropper", ["main", "dev"])
def test_services_do_not_stand_against_a_drop(main, dropper):
    ours, theirs, dev = forked(main)
    drop(ours if dropper == "main" else theirs)
    (theirs if dropper == "main" else ours).run("compact", full=True)
    dev.merge()
    assert not RawTable(main.http, *ours.identifier).exists()


def test_the_targets_constraints_hold(main):
    ours, theirs, dev = forked(main)
    ours.set_properties({"frazil.check.small": '{"type": "lt", "term": "id", "value": 10}'})
    theirs.write(keyed_rows(10))
    assert "small" in only_conflict(dev)


def test_tombstones_come_along(main):
    schema = struct(field(1, "id", "long", True), field(2, "v", "string"), key=(1,))
    ours, theirs, dev = forked(main, properties={"frazil.merge.order-by": "v"}, schema=schema)
    theirs.write([{"id": 1, "v": "z"}], op="delete")
    ours.run("compact", full=True)
    dev.merge()
    assert ours.write(keyed_rows(1, v="y")) == {"skipped": 1}


def test_a_deleted_branch_still_serves_as_a_base(main):
    namespace = main.new_namespace()
    feature, other = main.branch("feature"), main.branch("other")
    RawTable(feature.http, namespace).create()
    feature.merge()
    feature.merge("other")
    feature.delete()
    RawTable(main.http, namespace).drop()
    assert other.merge()["changes"] == []


def test_merges_land_among_busy_writers(main):
    tables = [Subject.create(main) for _ in range(2)]
    stop = Event()

    def write(table):
        mine, written = Ref(main.server, "main", main.session()).its(table), []
        while not stop.is_set():
            written.append(1000 + len(written))
            mine.write(keyed_rows(written[-1]))
        return written

    def publish(number):
        ref = Ref(main.server, "main", main.session()).branch(f"b{number}")
        for table in tables:
            ref.its(table).write(keyed_rows(number))
        ok(ref.try_merge())
        ref.delete()

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(write, table) for table in tables]
        try:
            list(pool.map(publish, range(9)))
        finally:
            stop.set()
    for table, writer in zip(tables, writers, strict=True):
        assert_rows(table, keyed_rows(*range(9), *writer.result()))
        assert_history_is_valid(table)
    assert main.sql("SELECT count(*) FROM refs UNION ALL SELECT count(*) FROM past_entries") == [
        (1,),
        (0,),
    ]
