"""What the store promises on every back end, judged by the file system and by boto3."""

import random
import time
from pathlib import Path

import pytest

from tests.support.store_tool import PART, fails

ODD_NAMES = [
    "a b",
    "a+b",
    "a%20b",
    "k=v&x=<y>",
    "q?#;'\"",
    "ünï/雪",
    "tab\there",
    "line\nend",
    "~*",
]


class Disk:
    def __init__(self, folder: Path):
        self.folder = folder
        self.root = f"file://{folder}"
        self.spellings = [self.root, f"file:{folder}", str(folder), f"{folder}/./"]
        self.env: dict[str, str] = {}
        self.odd_names = ODD_NAMES

    def put(self, name: str, data: bytes) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)

    def contents(self) -> dict[str, bytes]:
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in files}

    def litter(self) -> list:
        return list(self.folder.rglob("*.tmp"))


class Bucket:
    def __init__(self, server):
        self.client = server.client()
        self.name = server.new_bucket()
        self.root = f"s3://{self.name}/w"
        self.spellings = [f"{scheme}://{self.name}/w" for scheme in ("s3", "s3a", "s3n")]
        self.env = server.env
        # moto cannot route a key with a line break.
        self.odd_names = [name for name in ODD_NAMES if server.is_minio or "\n" not in name]

    def put(self, name: str, data: bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=f"w/{name}", Body=data)

    def contents(self) -> dict[str, bytes]:
        listed = self.client.list_objects_v2(Bucket=self.name).get("Contents", [])
        return {item["Key"].removeprefix("w/"): self._get(item["Key"]) for item in listed}

    def _get(self, key: str) -> bytes:
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def litter(self) -> list:
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])


@pytest.fixture(params=["disk", "disk without unnamed files", "s3"])
def place(request, tmp_path):
    if request.param == "s3":
        return Bucket(request.getfixturevalue("minio"))
    return Disk(tmp_path / "new" / "w")


@pytest.fixture
def store(request, place, open_store):
    hide_proc = "unnamed" in request.node.callspec.params["place"]
    return open_store(place.root + "/", env=place.env, hide_proc=hide_proc)


def test_objects_are_written_and_read_whole(store, place):
    objects = {"empty": b"", "t/a/b/c": random.Random(1).randbytes(300_000)}
    for name, data in objects.items():
        store("create", f"{place.root}/{name}", data)
    assert place.contents() == objects
    for name, data in objects.items():
        assert store.get(f"{place.root}/{name}") == data
        [info] = store("stat", f"{place.root}/{name}")["objects"]
        assert info["size"] == len(data)
        assert abs(info["modified_ms"] / 1000 - time.time()) < 600
    assert store.opened["roots"] == [place.root]
    store("probe", place.root)


@pytest.mark.parametrize("again", [b"first", b"other"])
def test_nothing_is_overwritten(store, place, again):
    store("create", f"{place.root}/f", b"first")
    with fails("EXISTS", f"{place.root}/f"):
        store("create", f"{place.root}/f", again)
    assert place.contents() == {"f": b"first"}


def test_one_of_many_racing_writers_wins(store, place):
    scripts = [[store.command("create", f"{place.root}/a/b/f", b"x")] for _ in range(6)]
    assert sorted(store.statuses(*scripts)) == [["EXISTS"]] * 5 + [["OK"]]


def test_a_missing_object_is_named(store, place):
    place.put("t/f", b"x")
    for name in ("t/gone", "gone/f", "t/f/below", "t"):
        for do in ("stat", "get", "read"):
            with fails("NOT_FOUND", f"{place.root}/{name}"):
                store(do, f"{place.root}/{name}", size=1)


def test_ranges_are_exact(store, place):
    data = random.Random(2).randbytes(1000)
    place.put("f", data)
    place.put("empty", b"")
    location = f"{place.root}/f"
    for offset, size in [(0, 1000), (0, 1), (999, 1), (123, 456), (1000, 0)]:
        assert store.read(location, offset, size) == data[offset : offset + size]
    for offset, size in [(0, 1001), (999, 2), (1000, 1), (5000, 1), (-1, 1), (2**63 - 1, 2)]:
        with fails("CORRUPT", location):
            store.read(location, offset, size)
    with fails("CORRUPT"):
        store.read(f"{place.root}/empty", 0, 1)
    assert store("read", location, size=1)["remote"] == isinstance(place, Bucket)


def test_a_whole_read_keeps_to_the_budget(store, place):
    place.put("f", bytes(1 << 20))
    with fails("TOO_LARGE", f"{place.root}/f"):
        store.get(f"{place.root}/f", budget=1 << 19)
    assert len(store.get(f"{place.root}/f", budget=2 << 20)) == 1 << 20


@pytest.mark.parametrize("size", [PART, 2 * PART + 5])
def test_a_streamed_object_appears_when_finished(store, place, size):
    data = random.Random(size).randbytes(size)
    store("begin", f"{place.root}/t/big")
    for start in range(0, size, 5_000_001):
        store("write", data=data[start : start + 5_000_001])
    assert "t/big" not in place.contents()
    store("finish")
    assert place.contents() == {"t/big": data}
    assert not place.litter()


def test_an_abandoned_stream_leaves_nothing(store, place):
    store("begin", f"{place.root}/big")
    store("write", data=bytes(PART + 1))
    store("release")
    assert not place.contents()
    assert not place.litter()


def test_a_stream_does_not_overwrite_a_rival(store, place):
    store("begin", f"{place.root}/big")
    store("write", data=bytes(PART + 1))
    place.put("big", b"rival")
    with fails("EXISTS"):
        store("finish")
    assert place.contents() == {"big": b"rival"}
    assert not place.litter()


def test_odd_names_are_kept_verbatim(store, place):
    locations = [f"{place.root}/t +/{name}" for name in place.odd_names]
    for location in locations:
        store("create", location, location.encode())
        assert store.get(location) == location.encode()
    assert sorted(place.contents()) == sorted(f"t +/{name}" for name in place.odd_names)
    assert store.locations(f"{place.root}/t +") == sorted(locations)
    store.delete(f"{place.root}/t +", *locations)
    assert not place.contents()


def test_every_spelling_names_one_object(store, place):
    place.put("t/live", b"x")
    for index, spelling in enumerate(place.spellings):
        place.put(f"t/stray{index}", b"y")
        store.delete(f"{place.root}/t", f"{spelling}/t/stray{index}")
        assert store.locations(f"{spelling}/t") == [f"{place.root}/t/live"]
        [info] = store("stat", f"{spelling}/t/live")["objects"]
        assert info["location"] == f"{place.root}/t/live"


def test_a_listing_keeps_to_its_folder(store, place):
    for name in ("t/a", "t/x/y/b", "t2/c", "t.d"):
        place.put(name, name.encode())
    for folder in ("t", "t/"):
        objects = store("list", f"{place.root}/{folder}")["objects"]
        sizes = {item["location"]: item["size"] for item in objects}
        assert sizes == {f"{place.root}/t/a": 3, f"{place.root}/t/x/y/b": 7}
        assert all(abs(item["modified_ms"] / 1000 - time.time()) < 600 for item in objects)
    assert len(store.locations(place.root)) == 4
    assert store.locations(f"{place.root}/no/such") == store.locations(f"{place.root}/t.d") == []
    with fails("CANCELLED", "the visitor stopped"):
        store("list", place.root, stop_at=2)


def test_a_deletion_keeps_to_its_folder(store, place):
    place.put("t/a", b"a")
    place.put("t2/b", b"b")
    for outsider in ("t2/b", "t/../t2/b", "t", "t/"):
        with fails("FORBIDDEN", outsider):
            store.delete(f"{place.root}/t", f"{place.root}/t/a", f"{place.root}/{outsider}")
    assert len(place.contents()) == 2
    store.delete(f"{place.root}/t")
    store.delete(f"{place.root}/t", f"{place.root}/t/no/such", f"{place.root}/t/a")
    store("prune", f"{place.root}/t")
    assert place.contents() == {"t2/b": b"b"}


def test_locations_outside_the_roots_are_refused(store, place):
    store("check", place.root)
    store("check", f"{place.root}/not/yet/made")
    for location in (
        f"{place.root}2/f",
        f"{place.root}/../f",
        "s3://other/w/f",
        "gs://b/f",
        "f",
        "",
    ):
        for do in ("check", "probe", "stat", "get", "read", "create", "begin", "list", "delete"):
            with fails("FORBIDDEN", "outside the allowed locations"):
                store(do, location, b"x")
    with fails("INVALID", "not an object"):
        store("create", place.root, b"x")


@pytest.mark.parametrize("root", ["relative", "", "gs://b", "s3://", "s3://a@b/w", "/tmp/a/../b"])
def test_a_bad_root_is_refused(open_store, root):
    with fails("INVALID", root):
        open_store(root)
