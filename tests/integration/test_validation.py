"""What every commit must pass: sound deletes, and the table's own constraints."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.exceptions import BadRequestError

from tests.support.fake_s3 import FakeS3, error
from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import assert_conflict, assert_rows, attach_duckdb
from tests.support.rest import field, local_path, ok, refused, set_ref, struct, update

ENFORCE = {"frazil.key.enforce": "true"}
UNKEYED = struct(field(1, "id", "long", True), field(2, "v", "string"))


def two_files(server, version=2, properties=None):
    engine = new_table(server, version, properties)
    engine.commit(engine.data_file(keyed_rows(1)), engine.data_file(keyed_rows(2)))
    return engine


def assert_refused(engine, *words):
    before = engine.subject.metadata()
    reply = engine.send()
    for word in words:
        refused(reply, 400, word)
    assert engine.subject.metadata() == before


def try_updates(subject, *updates):
    return subject.server.http.post(
        subject.iceberg_path, json={"requirements": [], "updates": list(updates)}
    )


def new_schema(schema):
    return update("add-schema", schema=schema), update("set-current-schema", schema_id=-1)


@pytest.mark.parametrize("kind", ["positions", "a vector"])
def test_deletes_for_a_compacted_file_are_refused_on_the_new_head_too(server, kind):
    """Java retries on the new head, and checks its targets only if the engine asks it to."""
    engine = two_files(server, 2 if kind == "positions" else 3)
    file = engine.files()[0]
    deletes = (
        engine.position_deletes((file, [0]))
        if kind == "positions"
        else engine.deletion_vector(file, [0])
    )
    engine.subject.run("compact")
    engine.refresh().stage(deletes, engine.data_file(keyed_rows(1, v="new")))
    refused(engine.send(), 409, file["file_path"], "CommitFailedException")
    assert_rows(engine, keyed_rows(1, 2))


def test_deletes_may_name_a_file_that_their_own_commit_removes(server):
    engine = two_files(server)
    file = engine.append(keyed_rows(3))
    engine.commit(engine.position_deletes((file, [0])), remove=[file])
    engine.commit(engine.equality_deletes([{"id": 1}]), merge=True)  # Which carries them along.
    assert_rows(engine, keyed_rows(2))


@pytest.mark.parametrize("bounds", [True, False])
def test_one_dead_target_among_several_is_found(server, bounds):
    engine = two_files(server)
    dead = engine.files()[0]
    engine.subject.run("compact")
    live = engine.append(keyed_rows(3))
    engine.stage(engine.position_deletes((live, [0]), (dead, [0]), bounds=bounds))
    assert_conflict(engine, dead["file_path"])


@pytest.mark.parametrize("version", [2, 3])
def test_an_engine_may_not_convert_equality_deletes_for_a_file_that_has_left(server, version):
    engine = new_table(server, version)
    file = engine.append(keyed_rows(1, 2))
    equality = engine.equality_deletes([{"id": 1}])
    engine.commit(equality)
    engine.added_sequence_number = 1  # A compaction that read the table before the delete.
    engine.commit(engine.data_file(keyed_rows(1, 2)), remove=[file], operation="replace")
    engine.added_sequence_number = None
    late = (
        engine.deletion_vector(file, [0]) if version > 2 else engine.position_deletes((file, [0]))
    )
    engine.stage(late, remove=[equality], operation="replace")
    assert_conflict(engine, file["file_path"])
    assert_rows(engine, keyed_rows(2))


def test_a_rewrite_of_delete_files_may_carry_dangling_ones_along(server):
    engine = new_table(server)
    dead, live = engine.append(keyed_rows(1, 2)), engine.append(keyed_rows(3, 4))
    engine.delete(dead, [0])
    engine.delete(live, [0])
    engine.commit(remove=[dead])
    merged = engine.position_deletes((dead, [0]), (live, [0]))
    engine.commit(merged, remove=engine.delete_files(), operation="replace")
    assert_rows(engine, keyed_rows(4))


def test_a_second_vector_for_a_file_is_refused(server):
    engine = new_table(server, 3)
    file = engine.append(keyed_rows(1, 2, 3))
    first = engine.delete(file, [0])
    engine.stage(engine.deletion_vector(file, [0, 1]))
    assert_conflict(engine, "second deletion vector", file["file_path"], first["snapshot-id"])
    other = engine.refresh().append(keyed_rows(4, 5))
    engine.stage(engine.deletion_vector(other, [0]), engine.deletion_vector(other, [1]))
    assert_conflict(engine, "second deletion vector", other["file_path"])


def test_with_no_constraint_a_commit_opens_no_data_file(server):
    engine = two_files(server)
    file = engine.data_file(keyed_rows(1))
    local_path(file["file_path"]).unlink()
    engine.commit(file)
    engine.subject.set_properties(ENFORCE)
    other = engine.refresh().data_file(keyed_rows(3))
    local_path(other["file_path"]).unlink()
    engine.stage(other)
    assert_refused(engine, other["file_path"])


def test_an_enforced_key_holds_against_pyiceberg_duckdb_and_plain_appends(server):
    engine = two_files(server, properties=ENFORCE)
    table = engine.subject.load()

    def arrow(*ids, v="x"):
        return pa.Table.from_pylist(keyed_rows(*ids, v=v), table.schema().as_arrow())

    for ids, key in [((3, 2), 2), ((4, 4), 4)]:
        with pytest.raises(BadRequestError, match=f'"id":{key}'):
            table.append(arrow(*ids))
    table.upsert(arrow(2, 3, v="new"))
    duckdb, name = attach_duckdb(server), f"c.{engine.subject.identifier[0]}.t"
    with pytest.raises(Exception, match="enforce forbids"):
        duckdb.execute(f"INSERT INTO {name} VALUES (1, 'twice')")
    duckdb.execute(f"UPDATE {name} SET v = 'new' WHERE id = 1")
    refused(engine.subject.post(keyed_rows(9, 1), op="append"), 400, '{"id":1}')
    engine.subject.write(keyed_rows(9, v="new"), op="append")
    assert_rows(engine, keyed_rows(1, 2, 3, 9, v="new"))


@pytest.mark.parametrize("version", [2, 3])
def test_a_key_is_judged_by_the_rows_that_the_commit_leaves(server, version):
    engine = new_table(server, version, ENFORCE)
    file = engine.append(keyed_rows(1, 2, 3))
    engine.stage(engine.data_file(keyed_rows(1, v="new")))
    engine.stage_delete(file, [0])
    ok(engine.send())
    engine.commit(engine.equality_deletes([{"id": 2}]), engine.data_file(keyed_rows(2, v="new")))
    for deletes in engine.delete_files():  # Either would bring a replaced row back.
        engine.refresh().stage(remove=[deletes])
        assert_refused(engine, "frazil.key.enforce", file["file_path"])
    assert_rows(engine, keyed_rows(1, 2, v="new") + keyed_rows(3))


def test_old_duplicates_may_be_copied_and_mended_but_not_brought_back(server):
    engine = new_table(server)
    file = engine.append(keyed_rows(1, 1, 2, 2))
    doubled = engine.head
    engine.subject.set_properties(ENFORCE)
    fewer = engine.data_file(keyed_rows(1, 2, 2))
    engine.commit(fewer, remove=[file])
    engine.stage(engine.data_file(keyed_rows(2)))
    assert_refused(engine, '{"id":2} would have 3 rows')
    refused(try_updates(engine.subject, set_ref("main", doubled)), 400, '{"id":1}')


def test_branches_and_a_new_key_are_held_to_it(server):
    engine = new_table(server, properties=ENFORCE, schema=UNKEYED)
    engine.append(keyed_rows(1))
    single = engine.head
    engine.append(keyed_rows(1))
    keyed = new_schema(UNKEYED | {"identifier-field-ids": [1]})
    refused(try_updates(engine.subject, *keyed), 400, '{"id":1}')
    engine.subject.commit(set_ref("main", single), set_ref("other", single), *keyed)
    other = Engine(engine.subject, "other")
    other.stage(other.data_file(keyed_rows(1)))
    assert_refused(other, '{"id":1}')


@pytest.mark.parametrize("properties", [ENFORCE, {"frazil.check.c": "v = 'x'"}])
@pytest.mark.parametrize("branch", ["main", "new"])
def test_a_staged_snapshot_is_checked_when_a_branch_starts_at_it(server, properties, branch):
    engine = new_table(server, properties=properties)
    if branch == "new":
        engine.append(keyed_rows(2))
    staged = engine.stage(engine.data_file(keyed_rows(1) + keyed_rows(1, v="bad")))
    engine.subject.commit(update("add-snapshot", snapshot=staged))
    refused(try_updates(engine.subject, set_ref(branch, staged)), 400, '{"id":1')


def test_a_branch_may_start_at_old_rows_that_break_a_constraint(server):
    engine = new_table(server)
    engine.append(keyed_rows(1, 1))
    old = engine.head
    engine.commit(remove=engine.files())
    engine.subject.set_properties(ENFORCE | {"frazil.check.c": "id > 1"})
    engine.subject.commit(set_ref("other", old))
    assert_rows(Engine(engine.subject, "other"), keyed_rows(1, 1))


def test_a_table_made_with_its_rows_is_checked_too(server, catalog, namespace):
    schema = two_files(server).subject.load().schema()
    for properties, words in [(ENFORCE, "enforce"), ({"frazil.check.c": "id > 1"}, "check.c")]:
        making = catalog.create_table_transaction((namespace, "t"), schema, properties=properties)
        making.append(pa.Table.from_pylist(keyed_rows(1, 1), schema.as_arrow()))
        with pytest.raises(BadRequestError, match=words):
            making.commit_transaction()
    assert not catalog.table_exists((namespace, "t"))


WIDE = struct(
    field(1, "id", "long", True),
    field(2, "price", "decimal(9, 2)"),
    field(3, "share", "double"),
    field(4, "a b", "string"),
    field(5, "day", "date"),
    field(6, "to", struct(field(7, "zip", "int"))),
    key=(1,),
)
ROWS = [
    {"id": 0, "price": "0.10", "share": 0.5, "a b": "it's", "day": "2024-02-29", "to": {"zip": 1}},
    {"id": 1, "price": "-1.00", "share": "NaN", "a b": "x_y", "day": "1969-12-31", "to": {}},
    {"id": 2},
]
BUCKET = {"type": "transform", "transform": "truncate[2]", "term": "id"}
CHECKS = {
    "price >= 0.1": [0],
    "price > 0.099 or price is null": [0, 2],
    "NOT price < 0": [0, 2],
    "share <= 1": [0],
    "share is not nan": [0, 2],
    "\"a b\" = 'it''s'": [0],
    "`a b` not like 'x\\_%'": [0, 2],
    "day between date '1970-01-01' and '2030-01-01' or id in (7, 2)": [0, 2],
    "to.zip is not null": [0],
    "id != 1 and (to is null or id = 1)": [2],
    "false": [],
    json.dumps({"type": "gt-eq", "term": "price", "value": "0.00"}): [0],
    json.dumps({"type": "eq", "term": BUCKET, "value": 0}): [0, 1],
}


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_lets_in_exactly_the_rows_that_meet_it(server, check):
    subject = new_table(server, properties={"frazil.check.mine": check}, schema=WIDE).subject
    for row in ROWS:
        if row["id"] in CHECKS[check]:
            subject.write([row])
        else:
            refused(subject.post([row]), 400, "breaks frazil.check.mine")
    assert sorted(row["id"] for row in subject.rows()) == CHECKS[check]


def test_a_broken_check_names_the_row_and_stops_the_whole_write(server):
    engine = new_table(server, properties={"frazil.check.paid": "price > 0"}, schema=WIDE)
    refused(engine.subject.post(ROWS[:2]), 400, '{"id":1,"price":"-1.00"}')
    table = engine.subject.load()
    rows = [{"id": 5, "price": Decimal(1)}, {"id": 6, "price": Decimal(0)}]
    with pytest.raises(BadRequestError, match='"id":6'):
        table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
    assert engine.subject.rows() == []
    table.append(pa.Table.from_pylist(rows[:1], table.schema().as_arrow()))


def test_a_check_sees_the_row_as_it_is_merged(server):
    properties = {
        "frazil.merge.engine": "aggregate",
        "frazil.merge.aggregate.price": "sum",
        "frazil.check.covered": "price >= 0",
    }
    subject = new_table(server, properties=properties, schema=WIDE).subject
    subject.write([{"id": 1, "price": 5}])
    subject.write([{"id": 1, "price": -3}])
    refused(subject.post([{"id": 1, "price": -3}]), 400, '"price":"-1.00"')
    assert subject.write([{"id": 1}], op="delete") == {"deleted": 1}


def test_rows_from_before_a_check_may_stay_and_be_copied(server):
    engine = new_table(server, properties={"frazil.write.mode": "copy-on-write"})
    engine.append(keyed_rows(1, 2, 3, v="bad"))
    engine.subject.set_properties({"frazil.check.good": "v = 'good'"})
    engine.subject.write(keyed_rows(1, v="good"))
    engine.subject.load().delete("id = 2")
    engine.subject.run("compact", full=True)
    engine.refresh().stage(engine.data_file(keyed_rows(3, 4, v="bad")), remove=engine.files())
    assert_refused(engine, '{"id":4,"v":"bad"}')
    assert_rows(engine, keyed_rows(1, v="good") + keyed_rows(3, v="bad"))


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("", "expected a column's name at the end"),
        ("id >", "expected a number"),
        ("id > 1 1", 'at "1"'),
        ("v = 'open", "closing quote"),
        ("v like '%x'", "only a prefix"),
        ("(" * 10_000, "more than 200 parts"),
        ("nope = 1", "nope"),
        ("id = 'one'", "cannot be compared"),
        ("{", "frazil.check.c"),
        ('{"type": "near", "term": "id"}', "near"),
    ],
    ids=lambda value: value[:20],
)
def test_a_check_that_cannot_work_is_refused(server, check, words):
    subject = new_table(server).subject
    properties = {"frazil.check.c": check}
    refused(try_updates(subject, update("set-properties", updates=properties)), 400, words)
    making = {"name": "u", "schema": UNKEYED, "properties": properties}
    refused(server.http.post(subject.iceberg_path.removesuffix("/t"), json=making), 400, words)


def test_a_checked_column_cannot_be_dropped_from_under_its_check(server):
    subject = new_table(server, properties={"frazil.check.c": "v is not null"}).subject
    narrower = new_schema(struct(field(1, "id", "long", True)))
    refused(try_updates(subject, *narrower), 400, "frazil.check.c")
    subject.commit(update("remove-properties", removals=["frazil.check.c"]), *narrower)


@pytest.mark.parametrize(
    ("check", "code"),
    [("v > 'a'", 400), ("v != 'a'", 200), ("v not in ('a', 'b')", 200), ("not v > 'a'", 200)],
)
def test_a_comparison_with_null_is_false_and_its_negation_true(server, check, code):
    engine = new_table(server, properties={"frazil.check.c": check})
    engine.stage(engine.data_file([{"id": 1, "v": None}]))
    assert engine.send().status_code == code


def test_deletes_do_not_pass_unchecked_while_the_store_is_failing(start_server):
    with FakeS3() as s3:
        server = start_server("--allow-location", "s3://b", env=s3.env)
        engine = two_files(server)
        dead = engine.files()[0]
        engine.subject.run("compact")
        deletes = engine.position_deletes((dead, [0]), bounds=False)
        s3.objects["d"] = engine.read(deletes["file_path"])
        engine.refresh().stage(deletes | {"file_path": "s3://b/d"})
        s3.faults["get"] = [error(507, "InsufficientStorage")]
        refused(engine.send(), 500, "s3://b/d", "ServiceFailureException")
        assert_conflict(engine, dead["file_path"])


@pytest.mark.parametrize("creates", [False, True])
def test_the_deletes_of_a_snapshot_with_no_parent_are_checked(server, creates):
    engine = new_table(server, 3)
    dead, live = engine.append(keyed_rows(1)), engine.data_file(keyed_rows(2, 3))
    metadata = engine.metadata
    if creates:
        assert server.http.delete(engine.subject.iceberg_path).status_code == 204

    def send(*deletes):
        engine.head = None
        engine.request = {"requirements": [], "updates": []}
        if creates:
            metadata.update({"next-row-id": 0, "last-sequence-number": 0})
            engine.request["requirements"] = [{"type": "assert-create"}]
            engine.request["updates"] = [
                update("upgrade-format-version", format_version=3),
                *new_schema(metadata["schemas"][0]),
                update("add-spec", spec={"fields": []}),
                update("set-default-spec", spec_id=-1),
                update("add-sort-order", sort_order={"order-id": 0, "fields": []}),
                update("set-default-sort-order", sort_order_id=-1),
                update("set-location", location=metadata["location"]),
            ]
        engine.stage(live, *(engine.deletion_vector(file, [0]) for file in deletes))
        reply = engine.send()
        if not creates:
            engine.refresh()
        return reply

    refused(send(dead), 409, dead["file_path"])
    refused(send(live, live), 409, "second deletion vector")
    ok(send(live))
    assert engine.subject.rows() == keyed_rows(3)


@pytest.mark.parametrize(
    ("demand", "words"), [(ENFORCE, "would have 2 rows"), ({"frazil.check.v": "v = 'x'"}, "breaks")]
)
def test_a_rollback_is_held_to_the_constraints(server, demand, words):
    engine = new_table(server)
    subject = engine.subject
    good = engine.commit(engine.data_file(keyed_rows(1)))
    file = engine.data_file(keyed_rows(1, v="bad"))
    bad = engine.commit(file)
    last = engine.commit(remove=[file])
    subject.set_properties(demand)

    def roll_back(target):
        parameters = {"snapshot-id": target["snapshot-id"]}
        return server.http.post(f"{subject.path}/rollback", params=parameters)

    refused(roll_back(bad), 400, words)
    assert_rows(engine, keyed_rows(1))
    local_path(last["manifest-list"]).unlink()  # A damaged head is a reason to roll back.
    ok(roll_back(good))
    assert_rows(engine, keyed_rows(1))
