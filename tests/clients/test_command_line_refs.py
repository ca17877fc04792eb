"""`frazil branch …`, and the other commands on a catalog branch."""

import json
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.accounts import WITH_AUTH, User
from tests.support.imports import imported, importing_server  # noqa: F401
from tests.support.refs import Ref
from tests.support.shell import ESCAPED, ESCAPES, Shell


@pytest.fixture
def frazil(start_server):
    """With two rows in T, and the branch dev."""
    shell = Shell(start_server()).loaded()
    assert shell("branch create dev").startswith("Created branch dev from main; its head is ")
    return shell


def keys(frazil, ref="main"):
    """As PyIceberg reads them."""
    table = frazil.server.catalog(warehouse=ref).load_table(frazil.table)
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_a_branch_is_written_audited_and_published(frazil):
    namespace = frazil.namespace
    frazil("upsert T - --ref dev", "id\n3\n")
    frazil(f"create {namespace}.new id:long --ref dev")
    frazil("upsert T -", "id\n4\n")
    assert (keys(frazil), keys(frazil, "dev")) == ([1, 4, 20], [1, 3, 20])

    head = Ref(frazil.server, "dev").head
    assert [row[:4] for row in frazil.cells("branch list")[2:]] == [["dev", "branch", head, "main"]]
    _, created, changed, total = frazil.cells("branch diff dev")
    assert created == ["created", "table", f"{namespace}.new"]
    assert changed[:3] == ["changed", "table", frazil.table] and "rows 2 -> 3, " in changed[3]
    assert total == [f"dev has 2 changes against main; its head is {head}"]
    assert len(frazil.json("branch diff main --against dev")["changes"]) == 1
    log = frazil.cells("branch log dev --limit 3")[1:]
    assert log[0][0] == head and log[2][2:] == ["create", "ref", "from main"]
    assert log[1][2:5] == ["commit", "table", frazil.table]

    assert "Would merge 2 changes from dev into main" in frazil("branch merge dev --dry-run")
    assert "2 changes against main" in frazil("branch delete dev --dry-run")
    assert keys(frazil) == [1, 4, 20]
    merged = frazil.cells(f"branch merge dev --expected-head {head}")
    assert ["changed", "table", frazil.table, "has both sides' changes"] in merged
    assert merged[-1][0].endswith(f"into main, whose head is {Ref(frazil.server).head}")
    assert keys(frazil) == [1, 3, 4, 20]
    assert frazil.cells("timeline T --action merge")[1][1::3] == ["merge", "from dev"]
    assert frazil("branch diff dev").startswith("dev has 0 changes")
    assert frazil("branch delete dev") == "Deleted dev\n"
    assert [ref["name"] for ref in frazil.json("branch list")["refs"]] == ["main"]


@pytest.mark.parametrize("flag", ["", "--dry-run"])
def test_every_conflict_is_listed_and_fails_the_merge(frazil, flag):
    names = [f"{frazil.namespace}.c{number}" for number in range(5)]
    for ref in ("main", "dev"):
        for name in names:
            frazil(f"create {name} id:long --ref {ref}")
    frazil("upsert T - --ref dev", "id\n3\n")
    listed = frazil.cells(f"branch merge dev {flag}", code=7)[1:]
    assert "dev has 5 conflicts with main, and nothing was changed" in frazil.stderr
    reasons = Ref(frazil.server, "dev").conflicts()
    assert listed == [["CONFLICT", "table", name, reasons[name]] for name in names]
    frazil(f"branch merge dev {flag} --json", code=7)
    assert len(json.loads(frazil.stdout)["conflicts"]) == 5
    assert keys(frazil) == [1, 20]


def test_a_head_that_has_moved_stops_each_change(frazil):
    old = {ref["name"]: ref["head"] for ref in frazil.json("branch list")["refs"]}
    frazil("upsert T - --ref dev", "id\n3\n")
    frazil("upsert T -", "id\n4\n")
    for line in (
        f"create late --from dev --expected-head {old['dev']}",
        f"merge dev --expected-head {old['dev']}",
        f"merge dev --expected-target-head {old['main']}",
        f"delete dev --expected-head {old['dev']}",
        f"delete dev --expected-head {old['dev']} --dry-run",
    ):
        assert "head" in frazil(f"branch {line}", code=7)
    assert len(frazil.json("branch list")["refs"]) == 2 and keys(frazil) == [1, 4, 20]
    frazil(f"branch delete dev --expected-head {Ref(frazil.server, 'dev').head}")


def test_the_variable_takes_every_command_to_the_branch(frazil):
    main, namespace = Ref(frazil.server), frazil.namespace
    before = main.head
    frazil.env["FRAZIL_REF"] = "dev"
    frazil(f"namespace create {namespace}.eu")
    frazil(f"create {namespace}.us.t id:long")
    frazil(f"upsert {namespace}.eu.t - --key id", "id\n1\n")
    assert len(frazil.cells("list")) == 7 and len(frazil.cells("list --ref main")) == 3
    assert ["key", "id"] in frazil.cells(f"describe {namespace}.eu.t")
    frazil(f"drop {namespace}.us.t")
    assert f"{namespace}.us.t" in frazil("dropped list")
    frazil(f"dropped restore {namespace}.us.t")
    assert f"{namespace}.us.t" in frazil("doctor") and "ok" in frazil("doctor --table T")
    frazil(f"drop {namespace}.us.t --purge")
    frazil(f"namespace drop {namespace}.us")
    assert f"no table {namespace}.us.t on dev" in frazil(f"rows {namespace}.us.t", code=4)

    start = frazil.json("savepoint create T start")["snapshot-id"]
    frazil("append T -", "id\n3\n")
    assert json.loads(frazil("delete T - --dry-run --json", "id\n3\n"))["id"] == 3
    frazil("delete T -", "id\n1\n")
    assert frazil.json("get T 3")["id"] == 3 and keys(frazil, "dev") == [3, 20]
    assert [row[0] for row in frazil.cells(f"changes T --from {start}")] == ["_op", "+I", "-D"]
    assert frazil.json("compact T --full")["ref"] == "dev"
    assert frazil.json("status T")["data-files"] == 1 and "compact" in frazil("timeline T")
    frazil("rollback T --savepoint start")
    frazil("savepoint delete T start")
    assert keys(frazil, "dev") == [1, 20] and main.head == before

    def refs_of_jobs():
        rows = frazil.cells("job list --table T --ref main")
        return [row[4] for row in rows if row[1] == "compact"]

    frazil("compact T --ref main")
    assert refs_of_jobs() == ["main", "dev"]
    assert {row[4] for row in frazil.cells("job list --ref dev")} - {"REF"} == {"dev"}
    frazil("branch delete dev")
    assert refs_of_jobs() == ["main", "(deleted)"]


def test_branches_start_from_the_current_ref_and_merge_into_it(frazil):
    frazil.env["FRAZIL_REF"] = "dev"
    assert frazil.json("branch create topic")["from"] == "dev"
    frazil("upsert T - --ref topic", "id\n3\n")
    assert frazil.json("branch diff topic")["against"] == "dev"
    frazil("branch merge topic")
    assert (keys(frazil), keys(frazil, "dev")) == ([1, 20], [1, 3, 20])
    frazil("branch merge dev")
    assert keys(frazil) == [1, 3, 20]


def test_a_table_is_imported_on_a_branch(imported):  # noqa: F811
    frazil = Shell(imported.server)
    pq.write_table(pa.table({"id": [1]}), imported.folder / "f.parquet")
    frazil(f"branch create b_{frazil.namespace}")
    frazil(f"import T {imported.folder} --format hive --ref b_{frazil.namespace}")
    assert keys(frazil, f"b_{frazil.namespace}") == [1]
    frazil("describe T", code=4)


def test_a_tag_is_only_read(frazil):
    assert frazil.json("branch create v1.0 --tag")["type"] == "tag"
    frazil("delete T -", "id\n1\n")
    assert frazil.json("get T 1 --ref v1.0")["item"] == "Sledge"
    for line in ("upsert T -", "drop T", "compact T", "namespace create x", "branch merge dev"):
        assert "tag" in frazil(f"{line} --ref v1.0", "id\n5\n", code=8)


def test_a_wrong_ref_never_means_main(frazil):
    before = Ref(frazil.server).head
    for ref in ("dve", "Main", ".", "..", "dev/..", "main?", "main#", "%6dain", "namespaces"):
        for line in ("upsert T - --key id", "drop T", "create a.b id:long", "list", "doctor"):
            frazil(f"{line} --ref {shlex.quote(ref)}", "id\n5\n", code=4)
    assert "needs a value" in frazil("drop T --ref ''", code=2)
    assert Ref(frazil.server).head == before
    assert "did you mean dev?" in frazil("branch merge dve", code=4)
    assert "nowhere" in frazil("branch merge dev --into nowhere", code=4)
    assert "already exists" in frazil("branch create dev", code=7)
    for flag in ("", "--dry-run"):
        assert "cannot be deleted" in frazil(f"branch delete main {flag}", code=8)
    for line, code in [("list --ref", 4), ("branch log", 4), ("branch create", 8)]:
        assert ESCAPED in frazil(f"{line} '{ESCAPES}'", code=code)


def test_what_only_main_has_is_refused_on_a_branch(start_server):
    frazil = Shell(start_server(*WITH_AUTH)).loaded()
    frazil("branch create dev")
    frazil("role create r")
    for line in (
        f"stream create s --source-table T --table {frazil.table}2",
        "stream list",
        "stream pause s",
        "grant create read --role r --table T",
        "role delete r",
        "principal create p",
    ):
        assert "cannot be done on dev" in frazil(line, code=2, FRAZIL_REF="dev")
    assert "main" in frazil("run mirror T --ref dev", code=8)
    frazil("whoami --ref dev")
    frazil("role delete r --ref main", FRAZIL_REF="dev")


def test_branching_and_merging_are_granted(start_server):
    frazil = Shell(start_server(*WITH_AUTH))
    user = User(frazil.server)
    for privilege, line in [("branch", "branch create dev"), ("merge", "branch merge dev")]:
        frazil(line, code=5, FRAZIL_CREDENTIAL=user.credential)
        granting = f"grant create {privilege} --principal {user.name}"
        assert "give --catalog" in frazil(f"{granting} --namespace {frazil.namespace}", code=2)
        frazil(f"{granting} --catalog")
        frazil(line, FRAZIL_CREDENTIAL=user.credential)
        assert [privilege, "the catalog"] in [row[-2:] for row in frazil.cells("grant list")]


def test_the_examples_in_the_help_run(frazil):
    frazil("branch create backfill")
    for name in frazil.offered("branch "):
        frazil(frazil(f"help branch {name}").rpartition("Example:\n  frazil ")[2])
    assert frazil.cells("branch list")[-1][:2] == ["year-end", "tag"]


def test_bash_completes_refs_and_their_tables(frazil):
    frazil("create only.here id:long --ref dev")
    assert frazil.offered("branch merge d") == ["dev"]
    assert frazil.offered("branch merge dev --into ") == ["main", "dev"]
    assert frazil.offered("rows --ref d") == ["dev"]
    assert frazil.offered("rows --ref dev only") == ["only.here"]
    assert frazil.offered("rows only") == frazil.offered("branch create d") == []
