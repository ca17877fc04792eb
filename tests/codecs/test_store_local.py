"""What only the local-disk back end has: links, special files, folders, syncs and crashes."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.store_tool import fails


@pytest.fixture
def root(tmp_path):
    return tmp_path.resolve() / "w"


@pytest.fixture
def store(open_store, root):
    return open_store(root)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside" / "empty").mkdir(parents=True)
    (tmp_path / "outside" / "f").write_bytes(b"private")
    return tmp_path / "outside"


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_links_below_a_root_lead_nowhere(store, root, outside):
    (root / "own").write_bytes(b"x")
    (root / "folder").symlink_to(outside)
    (root / "file").symlink_to(outside / "f")
    (root / "dangling").symlink_to(outside / "new")
    for name in ("folder", "folder/f", "folder/new/f", "file", "dangling"):
        for do in ("check", "stat", "get", "read", "create", "list"):
            with fails("FORBIDDEN", "symbolic link"):
                store(do, root / name, b"x")
        with fails("FORBIDDEN", "symbolic link"):
            store.delete(root, root / "own", root / name)
        store("prune", root / name)
    store("prune", root)
    assert store.locations(root) == [f"file://{root}/own"]
    assert names(outside) == ["empty", "f"]


def test_a_link_made_during_a_write_is_not_followed(store, root, outside):
    store("begin", root / "t" / "new")
    (root / "t").rmdir()
    (root / "t").symlink_to(outside)
    with fails("FORBIDDEN", "symbolic link"):
        store("finish")
    assert names(outside) == ["empty", "f"]


def test_a_root_may_be_or_pass_through_a_link(open_store, root, outside):
    root.mkdir()
    (root / "link").symlink_to(outside)
    assert open_store(root / "link" / "made").locations(root / "link" / "made") == []
    assert (outside / "made").is_dir()

    store = open_store(root, root / "link")
    assert store.get(root / "link" / "f") == b"private"
    with fails("FORBIDDEN", "symbolic link"):
        store.delete(root, root / "link" / "f")
    store.delete(root / "link", root / "link" / "f")
    assert not (outside / "f").exists()


def test_a_fifo_does_not_block(store, root):
    os.mkfifo(root / "pipe")
    for do in ("stat", "get", "read"):
        with fails("FORBIDDEN", "not a regular file"):
            store(do, root / "pipe")
    with fails("NOT_FOUND"):
        store.get(root / "pipe" / "f")
    assert store.locations(root) == store.locations(root / "pipe") == []


def test_impossible_names_are_explained(store, root):
    store("create", root / "f", b"x")
    with fails("INVALID", '"f" is not a folder'):
        store("create", root / "f" / "g", b"x")
    with fails("INVALID", "too long"):
        store("create", root / ("n" * 300), b"x")


def test_a_vanished_root_is_not_an_empty_one(store, root):
    root.rmdir()
    for do in ("probe", "list", "get", "create"):
        with fails("IO", str(root)):
            store(do, root / "t", b"x")


def test_a_write_syncs_its_new_parents_its_file_and_its_folder(store, root):
    store("syncs")
    store("create", root / "a" / "b" / "f", b"x")
    *parents, file, folder = store("syncs")["paths"]
    assert parents == [str(root), str(root / "a")]
    assert file.startswith(f"{root}/a/b/")
    assert folder == f"{root}/a/b"


@pytest.mark.parametrize("hide_proc", [False, True])
def test_a_failed_sync_says_whether_the_file_may_exist(open_store, root, hide_proc):
    store = open_store(root, hide_proc=hide_proc)
    store("syncs", fail_at=1)
    store("begin", root / "f")
    with fails("IO", "Input/output error"):
        store("finish")
    with fails("IO", "already ended"):
        store("finish")
    assert names(root) == []
    store("syncs", fail_at=2)
    with fails("OUTCOME_UNKNOWN"):
        store("create", root / "f", b"x")
    assert names(root) == ["f"]


def test_a_folder_whose_sync_failed_is_made_and_synced_again(store, root):
    store("syncs", fail_at=1)
    with fails("IO"):
        store("create", root / "a" / "f", b"x")
    store("syncs")
    store("create", root / "a" / "f", b"x")
    assert str(root) in store("syncs")["paths"]


def test_a_crash_leaves_no_litter(store, root):
    try:
        os.close(os.open(root, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no O_TMPFILE")
    store("begin", root / "f")
    store("write", data=b"half")
    store.process.kill()
    store.process.communicate()
    assert names(root) == []


def test_pruning_removes_only_empty_folders_and_no_root(open_store, root):
    store = open_store(root, root / "other" / "root")
    for folder in ("t/a/b", "t/c/d", "t2/e"):
        (root / folder).mkdir(parents=True)
    (root / "t/c/f").write_bytes(b"x")
    store("prune", root / "t")
    assert names(root) == ["other", "other/root", "t", "t/c", "t/c/f", "t2", "t2/e"]
    (root / "t/c/f").unlink()
    store("prune", root)
    assert names(root) == ["other", "other/root"]


def test_a_writer_remakes_a_pruned_folder(store, root):
    store("begin", root / "t" / "a" / "f")
    store("write", data=b"x")
    store("prune", root / "t")
    store("finish")
    assert (root / "t" / "a" / "f").read_bytes() == b"x"


def test_writers_survive_pruning_by_threads_and_by_another_process(open_store, store, root):
    def write_and_delete(name):
        location = str(root / "t" / "a" / "b" / name)
        delete = store.command("delete", root, locations=[location])
        return [store.command("create", location, b"x"), delete] * 60

    other = open_store(root)
    prunes = [store.command("prune", root / "t")] * 3000
    with ThreadPoolExecutor() as pool:
        pruning = pool.submit(other.statuses, prunes)
        results = store.statuses(write_and_delete("f"), write_and_delete("g"), prunes)
    assert {status for script in results + pruning.result() for status in script} == {"OK"}
