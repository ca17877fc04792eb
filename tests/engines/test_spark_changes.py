"""The change feed beside Spark's changelog, which Spark has only where there is no delete file."""

from collections import Counter

import pytest

from tests.support.feeds import ask, bag, head, replay_cdc, replay_latest
from tests.support.tables import Subject, lines

pytestmark = pytest.mark.engines

OPS = {"INSERT": "+I", "UPDATE_BEFORE": "-U", "UPDATE_AFTER": "+U", "DELETE": "-D"}


def make_history(spark, subject, is_keyed, **properties):
    """Spark's writes and ours. Returns the table's name, and its first snapshot with its rows."""
    table = ".".join(subject.identifier)
    properties = {"frazil.services.enabled": "false", **properties}
    settings = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    spark.run(f"create table {table} (id bigint not null, v string) tblproperties ({settings})")
    if is_keyed:
        spark.run(f"alter table {table} set identifier fields id")
    spark.run(f"insert into {table} select id, 'a' from range(8)")
    start, rows = head(subject), spark.rows(f"select * from {table}")
    spark.run(
        f"update {table} set v = 'b' where id in (1, 2)",
        f"merge into {table} t using (select * from values (2, 'b'), (3, null), (9, 'c') n(id, v))"
        " s on t.id = s.id when matched then update set * when not matched then insert *",
    )
    subject.write([{"id": 4, "v": "d"}, {"id": 10, "v": "d"}])
    subject.run("compact", full=True)
    spark.run(f"delete from {table} where id in (0, 9)", f"insert into {table} values (11, 'e')")
    spark.call(f"rewrite_data_files(table => '{table}', options => map('rewrite-all', 'true'))")
    spark.run(f"insert overwrite {table} select * from {table} where id <> 5")
    return table, start, rows


@pytest.mark.parametrize("is_keyed", [True, False], ids=["keyed", "keyless"])
def test_the_feed_agrees_with_sparks_changelog(spark, server, namespace, is_keyed):
    subject = Subject(server, namespace)
    table, start, _ = make_history(
        spark, subject, is_keyed, **{"frazil.write.mode": "copy-on-write"}
    )

    def changelog(arguments):
        spark.call(f"create_changelog_view(table => '{table}', changelog_view => 'c', {arguments})")
        columns = "_change_type, _commit_snapshot_id, id, v, _change_ordinal"
        rows = sorted(spark.session.sql(f"select {columns} from c").collect(), key=lambda r: r[-1])
        return [(OPS[kind], str(snapshot), key, v) for kind, snapshot, key, v, _ in rows]

    theirs = changelog(f"compute_updates => {is_keyed}")
    ours = [tuple(change.values()) for change in lines(ask(subject))]
    assert Counter(ours) == Counter(theirs) and len(ours) > 16
    assert [change[1] for change in ours] == [change[1] for change in theirs]

    # Spark's net changes are a delete and an insert for an update, whatever the key.
    theirs = changelog(f"net_changes => true, options => map('start-snapshot-id', '{start}')")
    added = {key for op, _, key, _ in theirs if op == "+I"}
    assert Counter(
        (c["_op"], c["id"], c["v"]) for c in lines(ask(subject, start, mode="latest"))
    ) == Counter(
        ("+U" if op == "+I" else op, key, v)
        for op, _, key, v in theirs
        if not (is_keyed and op == "-D" and key in added)
    )


@pytest.mark.parametrize("version", [2, 3])
def test_replaying_sparks_merge_on_read_and_replace(spark, server, namespace, version):
    subject = Subject(server, namespace)
    modes = {f"write.{kind}.mode": "merge-on-read" for kind in ("delete", "update", "merge")}
    table, start, rows = make_history(spark, subject, True, **modes, **{"format-version": version})
    expected = bag(spark.rows(f"select * from {table}"))
    assert replay_cdc([], lines(ask(subject)), ["id"]) == expected
    assert replay_latest(rows, lines(ask(subject, start, mode="latest")), ["id"]) == expected

    spark.run(f"create or replace table {table} as select id, 'a' as v from range(6, 20)")
    expected = bag(spark.rows(f"select * from {table}"))
    assert replay_cdc(rows, lines(ask(subject, start)), []) == expected
