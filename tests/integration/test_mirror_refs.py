"""A mirror is main's alone, whatever catalog branches do, and it follows their merges."""

import pytest
from pyiceberg.types import StringType

from tests.support.handmade_tables import Engine, keyed_rows, new_table
from tests.support.judges import stored_files
from tests.support.mirrors import MIRRORED, Mirror
from tests.support.refs import BARE, Ref, outline, tidy
from tests.support.rest import local_path, refused, set_ref, update
from tests.support.tables import eventually

SCHEDULED = {"frazil.services.enabled": "true"}
NO_GRACE = {"frazil.clean.grace-ms": "0"}


@pytest.fixture
def main(start_server):
    return Ref(start_server())


def forked(main, version=2, properties=None):
    """The ids 1 to 4 in two files and two versions, on main and on the branch `dev`."""
    ours = new_table(main, version, MIRRORED | (properties or {})).subject
    ours.write(keyed_rows(1, 2))
    ours.write(keyed_rows(3, 4))
    mirror = Mirror(ours)
    mirror.run()
    dev = main.branch("dev")
    return ours, dev.its(ours), dev, mirror


def log_of(mirror):
    return {file.name: file.read_bytes() for file in mirror.folder.iterdir()}


def head_of(subject):
    metadata = subject.metadata()
    return next(
        one
        for one in metadata["snapshots"]
        if one["snapshot-id"] == metadata["current-snapshot-id"]
    )


def expire(subject, *snapshots):
    subject.commit(update("remove-snapshots", snapshot_ids=[s["snapshot-id"] for s in snapshots]))


def data_files(mirror):
    return set(local_path(mirror.location).glob("data/*"))


def settle(subject):
    for service in ("clean", "orphans", "mirror", "clean", "mirror", "clean"):
        subject.run(service)


def test_nothing_on_a_branch_touches_the_log(main):
    ours, theirs, dev, mirror = forked(main, properties=NO_GRACE)
    before = log_of(mirror)
    theirs.set_properties(SCHEDULED | BARE)
    theirs.write(keyed_rows(1, 5, v="dev"))
    theirs.run("compact", full=True)
    refused(dev.http.post(f"{theirs.path}/services/mirror"), 400, "only on the catalog ref main")
    assert "only on the catalog ref main" in theirs.status()["services"]["mirror"]["reason"]
    theirs.set_properties({"frazil.mirror": "none"})
    tidy(theirs)
    assert dev.http.delete(theirs.iceberg_path, params={"purgeRequested": "true"}).ok
    settle(ours)
    dev.delete()
    settle(ours)
    assert log_of(mirror) == before
    mirror.assert_history()


def test_a_mirror_that_a_branch_turns_on_or_off_waits_for_the_merge(main):
    old = new_table(main, 2, SCHEDULED).subject
    old.write(keyed_rows(1))
    dev = main.branch("dev")
    new = new_table(dev, 2, MIRRORED | SCHEDULED).subject
    dev.its(old).set_properties({"frazil.mirror": "delta"})
    for subject in (dev.its(old), new):
        subject.write(keyed_rows(2))
        assert "only on" in subject.status()["services"]["mirror"]["reason"]
    old.run("mirror")
    assert not any(Mirror(subject).folder.exists() for subject in (old, new))

    dev.merge()
    mirrors = [Mirror(old), Mirror(main.its(new))]
    for mirror in mirrors:
        eventually(lambda mirror=mirror: "is the table as it is" in mirror.reason())
        assert mirror.rows() == mirror.expected()
        mirror.assert_history()
    dev.its(old).set_properties({"frazil.mirror": "none"})
    dev.merge()
    eventually(lambda: not mirrors[0].folder.exists())


@pytest.mark.parametrize("jobs", ["kept", "forgotten"])
def test_a_branchs_cleaning_waits_for_the_log(main, jobs):
    ours, theirs, dev, mirror = forked(main, properties=BARE)
    dev.delete()
    ours.run("compact", full=True)
    ours.run("clean")
    theirs = main.branch("late").its(ours)
    theirs.set_properties({"frazil.mirror": "none"})
    if jobs == "forgotten":  # As after the table has been registered again.
        job = ours.status()["services"]["mirror"]["last-job"]
        assert main.http.delete(f"/frazil/v1/jobs/{job['id']}").ok
    tidy(theirs)
    assert mirror.rows(0) == keyed_rows(1, 2)
    assert mirror.rows(1) == keyed_rows(1, 2, 3, 4)
    mirror.assert_current()
    theirs.run("clean")
    assert len(data_files(mirror)) == 1


def test_a_deleted_branchs_files_are_freed_unasked(main):
    ours, theirs, dev, mirror = forked(main, properties=NO_GRACE)
    own = data_files(mirror)
    theirs.write(keyed_rows(1, 5, v="dev"))
    new = new_table(dev, 2, MIRRORED | NO_GRACE).subject
    new.write(keyed_rows(1))
    location = new.metadata()["location"]
    ours.set_properties(SCHEDULED)
    eventually(lambda: "is the table as it is" in mirror.reason())
    assert data_files(mirror) > own
    dev.delete()
    eventually(lambda: data_files(mirror) == own and not stored_files(location))
    mirror.assert_history()


def test_a_purge_on_main_takes_the_log_once_the_last_branch_has_gone(main):
    ours, theirs, dev, mirror = forked(main, properties=BARE)
    assert main.http.delete(ours.iceberg_path, params={"purgeRequested": "true"}).ok
    theirs.run("compact", full=True)
    tidy(theirs)
    assert mirror.rows() == keyed_rows(1, 2, 3, 4)
    dev.delete()
    eventually(lambda: not stored_files(mirror.location))


def pointer_taken(ours, theirs):
    theirs.write(keyed_rows(2, 5, v="dev"))
    theirs.load().update_schema().rename_column("v", "w").add_column("n", StringType()).commit()
    theirs.run("compact", full=True)
    theirs.write([{"id": 1, "n": "dev"}])


def made_again(ours, theirs):
    Engine(theirs).append(keyed_rows(5, 6))
    theirs.write(keyed_rows(7))
    ours.write(keyed_rows(1, 8, v="main"))


def past_a_compaction(ours, theirs):
    theirs.write(keyed_rows(2, 5, v="dev"))
    theirs.write([{"id": 3}], op="delete")
    ours.run("compact", full=True)


def compaction_leaves_the_line(ours, theirs):
    theirs.set_properties({"frazil.write.mode": "copy-on-write"})
    past_a_compaction(ours, theirs)


def rolled_back(ours, theirs):
    theirs.commit(set_ref("main", theirs.metadata()["snapshots"][0]))
    ours.run("compact", full=True)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "diverge",
    [pointer_taken, made_again, past_a_compaction, compaction_leaves_the_line, rolled_back],
)
def test_merges(main, version, diverge):
    ours, theirs, dev, mirror = forked(main, version)
    diverge(ours, theirs)
    mirror.assert_current()
    assert [combined for *_, combined in outline(dev.merge())] == [diverge != pointer_taken]
    mirror.assert_current()
    mirror.assert_history()
    assert set(mirror.snapshots().values()) == {
        one["snapshot-id"] for one in ours.metadata()["snapshots"]
    }
    dev.delete()
    ours.write([{"id": 4}])
    ours.set_properties(BARE)
    settle(ours)
    assert len(mirror.numbers()) == 1
    assert mirror.rows() == mirror.expected()


@pytest.mark.parametrize("lag", ["behind", "ahead"])
def test_a_snapshot_id_that_comes_back_with_other_files(main, lag):
    """Main has the branch's snapshot made again, expires it, and then gets the branch's own."""
    ours, theirs, dev, mirror = forked(main, properties=NO_GRACE)
    theirs.write(keyed_rows(5))
    ours.write(keyed_rows(6))
    dev.merge()
    remade = head_of(ours)
    mirror.assert_current()
    ours.run("compact", full=True)
    if lag == "ahead":
        mirror.assert_current()
    main.merge("dev")
    expire(ours, remade)
    main.merge("dev")
    theirs.write(keyed_rows(7))
    tag = {"action": "set-snapshot-ref", "ref-name": "own", "type": "tag"}
    theirs.commit(tag | {"snapshot-id": remade["snapshot-id"]})
    dev.merge()
    (back,) = (s for s in ours.metadata()["snapshots"] if s["snapshot-id"] == remade["snapshot-id"])
    assert back["manifest-list"] != remade["manifest-list"]
    main.restart()
    mirror.assert_current()
    mirror.assert_history()
