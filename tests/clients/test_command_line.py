"""The commands that call a running server."""

import gzip
import json
import re
import shlex
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.integration.test_yielding import Case, gated  # noqa: F401
from tests.support.accounts import User
from tests.support.imports import imported, importing_server  # noqa: F401
from tests.support.lossy import Lossy
from tests.support.minio import free_port
from tests.support.paths import ROOT
from tests.support.rest import local_path
from tests.support.server import BINARY
from tests.support.shell import ESCAPED, ESCAPES, Shell
from tests.support.tables import eventually
from tests.support.terminal import at_terminal, in_background


@pytest.fixture
def frazil(server):
    return Shell(server)


@pytest.fixture(params=["server", "guarded"])
def either(request):
    return Shell(request.getfixturevalue(request.param))


def test_a_table_is_made_described_listed_and_dropped(either):
    frazil, namespace = either, either.namespace
    name = f"""'{namespace}.eu."v1.""2"'"""
    fields = "--partition-by 'day(at)' --partition-by 'bucket[4](id)' --partition-by sum"
    frazil(f"create {name} id:long at:timestamptz 'sum:decimal(9, 2)' --key id {fields}")
    table = frazil.server.catalog().load_table((namespace, "eu", 'v1."2'))
    assert [str(field.transform) for field in table.spec().fields] == [
        "day",
        "bucket[4]",
        "identity",
    ]
    assert table.schema().identifier_field_names() == {"id"}
    described = frazil.cells(f"describe {name}")
    assert described[1:4:2] == [["id", "long", "required"], ["sum", "decimal(9, 2)", "optional"]]
    assert ["partitioned by", "day(at), bucket[4](id), sum"] in described
    assert frazil.json(f"describe {name}")["table-uuid"] == str(table.metadata.table_uuid)
    assert frazil.cells(f"list {namespace}.eu")[1:] == [
        [f"{namespace}.eu", "namespace"],
        [name[1:-1], "table"],
    ]
    assert "already exists" in frazil(f"create {name} id:long", code=7)

    assert "not empty" in frazil(f"namespace drop {namespace}.eu --dry-run", code=7)
    assert frazil(f"drop {name} --purge --dry-run").startswith("Would drop")
    frazil(f"drop {name}")
    assert frazil(f"dropped restore {name}") == f"Restored {name[1:-1]}\n"
    frazil(f"drop {name} --purge")
    frazil(f"namespace drop {namespace}.eu --dry-run")
    frazil(f"namespace drop {namespace}.eu")
    frazil(f"namespace create {namespace}.us")
    assert [e["namespace"][1:] for e in frazil.json(f"list {namespace}")["entries"]] == [[], ["us"]]


def test_rows_come_from_files_of_any_kind(either, tmp_path):
    frazil = either
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id;day\r\n1;03/02/2026\r\n"))
    pq.write_table(pa.table({"id": [1, 2], "n": [0.1, 1e300]}), tmp_path / "b")
    made = frazil(f"upsert T {tmp_path}/a.csv.gz --key id --option date-order=dmy")
    assert made.startswith("1 inserted, 0 updated, 0 deleted, 0 skipped; snapshot ")
    assert frazil.json("get T 1") == {"id": 1, "day": "2026-02-03"}
    assert frazil.json(f"upsert T {tmp_path}/b --evolve")["updated"] == 1
    assert frazil.json("append T -", '{"id": -3}')["inserted"] == 1
    assert frazil.cells("get T 1") == [["id", "1"], ["day"], ["n", "0.1"]]
    assert frazil.json("get T -3")["id"] == -3

    keys = "id\n1\n9\n"
    assert json.loads(frazil("delete T - --dry-run --json", keys))["id"] == 1
    assert frazil.stderr.endswith("a row to delete: 1\n") and frazil.subject.get(1)
    assert frazil("delete T -", keys).startswith("0 inserted, 0 updated, 1 deleted, 1 skipped")
    assert sorted(frazil.subject.load().scan().to_arrow()["id"].to_pylist()) == [-3, 2]
    assert "No row has the key" in frazil("get T 1", code=4)
    assert "line 2, column id" in frazil("upsert T -", "id\nx\n", code=8)
    assert "No such file" in frazil("upsert T missing.csv", code=2)
    assert "Is a directory" in frazil(f"upsert T {tmp_path}", code=2)
    assert '"op"' in frazil("upsert T - --option op=overwrite-table", keys, code=2)


def test_columns_are_aligned_also_for_wide_letters(frazil):
    rows = [{"id": 1, "item": "氷のそり", "tags": ["a"]}, {"id": 200, "item": "é", "tags": None}]
    frazil("upsert T - --key id", json.dumps(rows))
    assert frazil("rows T") == ' id  item      tags\n  1  氷のそり  ["a"]\n200  é\n'
    assert [json.loads(line) for line in frazil("rows T --json").splitlines()] == rows
    frazil("upsert T -", "id\n" + "".join(f"{key}\n" for key in range(3000)))
    assert (len(frazil.cells("rows T")), len(frazil.cells("rows T --limit all"))) == (21, 3001)


def test_escapes_in_data_are_shown_as_text(frazil):
    row = {"id": "--", "c\x9b": ESCAPES + "\0", "nested": {"x\x9b": ESCAPES}}
    frazil("upsert T - --key id", json.dumps(row))
    frazil.subject.set_properties({"note": ESCAPES})
    outputs = [frazil(line) for line in ("get T -- --", "rows T", "changes T", "describe T")]
    outputs += [frazil("upsert T -", json.dumps({"id": "a", "nested": ESCAPES}), code=8)]
    outputs += [frazil(f"get T '{ESCAPES}'", code=4), frazil(f"'{ESCAPES}'", code=2)]
    outputs += [frazil("get T --json -- --"), frazil("describe T --json")]
    for output in outputs:
        assert output.replace("\n", "").isprintable() and r"\u009b2J" in output
    assert ESCAPED + r"\u0000" in outputs[0]
    assert json.loads(outputs[-2]) == row
    assert json.loads(outputs[-1])["properties"]["note"] == ESCAPES


def test_history_is_shown_and_rolled_back(either):
    frazil = either.loaded()
    first = frazil.json("savepoint create T before")["snapshot-id"]
    frazil("delete T -", "id\n1\n")
    assert [row[::2] for row in frazil.cells(f"changes T --from {first}")] == [
        ["_op", "id"],
        ["-D", "1"],
    ]
    assert frazil.stderr.split()[-1] == frazil.subject.status()["snapshot-id"]
    assert frazil.json(f"get T 1 --snapshot-id {first}")["item"] == "Sledge"
    assert [row[1] for row in frazil.cells("timeline T --limit 2")] == [
        "ACTION",
        "commit",
        "savepoint",
    ]

    assert "did you mean before?" in frazil("rollback T --savepoint befor", code=4)
    assert frazil("rollback T --savepoint before --dry-run").endswith(f"1 rows to {first} with 2\n")
    assert not frazil.subject.get(1)
    assert frazil.json(f"rollback T --snapshot-id {first}")["snapshot-id"] == first
    assert frazil.subject.get(1)
    frazil("savepoint delete T before --dry-run")
    assert frazil.cells("savepoint list T")[1][:2] == ["before", first]
    frazil("savepoint delete T before")
    assert frazil.json("savepoint list T") == {"savepoints": []}


def test_following_outlasts_a_restart(start_server, tmp_path):
    frazil, log = Shell(start_server()).loaded(), tmp_path / "log"
    with in_background(frazil.words("changes T --follow --json"), log, env=frazil.env):
        eventually(lambda: "Following" in log.read_text())
        frazil("upsert T -", "id\n3\n")
        eventually(lambda: '"id":3' in log.read_text())
        frazil.server.stop()
        eventually(lambda: "Waiting for the server" in log.read_text())
        frazil.server.start()
        frazil("upsert T -", "id\n4\n")
        eventually(lambda: '"id":4' in log.read_text())
    assert re.findall(r'"id":(\d+)', log.read_text()) == ["3", "4"]


def test_services_are_run_and_their_jobs_listed(either):
    frazil = either.loaded()
    frazil("upsert T -", "id\n3\n")
    assert "dry run" in frazil("compact T --dry-run")
    assert ["data-files", "2"] in frazil.cells("status T")
    assert ["rewritten-data-files", "2"] in frazil.cells("compact T")
    assert frazil.json("status T")["data-files"] == 1
    frazil.subject.set_properties({"history.expire.max-snapshot-age-ms": "1"})
    assert frazil.json("clean T --dry-run")["dry-run"] and frazil.subject.status()["snapshots"] == 3
    frazil("clean T")
    assert frazil.subject.status()["snapshots"] == 1
    job = frazil.json("run index T --no-wait")["id"]
    assert frazil.json(f"job wait {job}")["state"] == "completed"
    assert ["service", "index"] in frazil.cells(f"job show {job}")
    assert "already ended" in frazil(f"job cancel {job}", code=7)
    assert frazil.cells("job list --table T --limit 2")[1][:4] == [
        job,
        "index",
        frazil.table,
        "completed",
    ]
    assert "compact" in frazil("run compcat T", code=4)

    (task,) = frazil.subject.load().scan().plan_files()
    local_path(task.file.file_path).unlink()
    assert task.file.file_path in frazil("compact T --full", code=3)


def test_a_terminal_gets_progress_bars(gated, tmp_path):  # noqa: F811
    case = Case(gated)
    frazil, file = Shell(case.server), tmp_path / "rows.csv"
    file.write_text("id\n" + "".join(f"{key}\n" for key in range(100_000)))
    shown = at_terminal(frazil.words(f"upsert T {file} --key id"), frazil.env)
    assert re.search(
        r"\[#+-+\] +\d+%.*\[#{30}\] 100% +575 KiB of 575 KiB.*\r\x1b\[K100000 inserted",
        shown,
        re.DOTALL,
    )
    assert frazil(f"upsert T {file}") and frazil.stderr == ""

    with case.running(requested=True):
        job = case.job_path.rpartition("/")[2]
        assert frazil(f"job cancel {job} --dry-run").startswith("Would cancel")
        eventually(lambda: re.search(r"running, \d+%", frazil("job list --state running")))
        script = f"timeout 3 {BINARY} job wait {job} || test $? = 124"
        assert f"%  compact, job {job}: running" in at_terminal(["bash", "-c", script], frazil.env)
        frazil(f"job cancel {job}")
    assert f"job {job} cancelled" in frazil(f"job wait {job}", code=3)


def test_principals_roles_and_grants(guarded):
    frazil = Shell(guarded).loaded()
    name, role = f"p_{frazil.namespace}", f"r_{frazil.namespace}"
    frazil(f"role create {role}")
    own = {
        "FRAZIL_CREDENTIAL": dict(
            row for row in frazil.cells(f"principal create {name}") if len(row) == 2
        )["credential"]
    }
    assert "has no grant" in frazil("get T 1", code=5, **own)
    grant = frazil.json(f"grant create read --role {role} --table T")["id"]
    frazil(f"principal join {name} {role}")
    assert "Sledge" in frazil("get T 1", **own) and role in frazil("whoami", **own)
    assert frazil.cells(f"grant list --role {role}")[1] == [grant, role, "read", frazil.table]
    assert [role, name] in frazil.cells("role list") and name in frazil("principal list")
    for line in (
        f"grant delete {grant}",
        f"role delete {role}",
        f"principal delete {name}",
        f"principal revoke {name}",
        f"principal rotate {name}",
    ):
        assert frazil(f"{line} --dry-run").startswith("Would ")
    leaving = f"principal leave {name} {role}"
    assert frazil(f"{leaving} --dry-run") == f"Would take {role} from {name}\n"
    frazil("get T 1", **own)
    frazil(leaving)
    assert "does not have it" in frazil(f"{leaving} --dry-run")
    frazil("get T 1", code=5, **own)

    frazil(f"grant create write --principal {name} --namespace {frazil.namespace}")
    renewed = {"FRAZIL_CREDENTIAL": frazil.json(f"principal rotate {name}")["credential"]}
    assert "check --credential" in frazil("upsert T -", "id\n5\n", code=5, **own)
    frazil("upsert T -", "id\n5\n", **renewed)
    frazil(f"principal revoke {name}")
    frazil("whoami", code=5, **renewed)
    assert f"did you mean {name}?" in frazil(f"principal show {name}x", code=4)
    for line in (f"grant delete {grant}", f"role delete {role}", f"principal delete {name}"):
        frazil(line)
        frazil(line, code=4)


def test_an_upload_whose_answer_is_lost_lands_once(frazil):
    frazil.loaded()
    with Lossy(frazil.server, losses=2) as proxy:
        assert frazil(f"append T - --server {proxy.url}", "id\n3\n").startswith("1 inserted")
        proxy.losses = 99
        key = re.search(
            r"--idempotency-key (\S+)",
            frazil(f"append T - --server {proxy.url}", "id\n4\n", code=9),
        )[1]
    frazil(f"append T - --idempotency-key {key}", "id\n4\n")
    assert "is blank" in frazil("append T - --idempotency-key ' '", "id\n5\n", code=2)
    assert frazil.subject.status()["rows"] == 4


def test_a_stray_variable_does_not_change_what_a_command_does(guarded):
    frazil = Shell(guarded).loaded()
    stray = {"FRAZIL_IDEMPOTENCY_KEY": frazil.table, "FRAZIL_BRANCH": "x", "FRAZIL_PURGE": "1"}
    for _ in range(2):
        frazil("append T -", "id\n3\n", **stray)
    assert frazil.subject.status()["rows"] == 4
    assert frazil("drop T", FRAZIL_DRY_RUN="1", **stray).endswith("its files stay\n")
    frazil(f"describe T --credential {shlex.quote(guarded.credential)}", FRAZIL_TOKEN="stale")
    assert "FRAZIL_PURGE" not in frazil("help drop")
    assert re.search("FRAZIL_KAFKA.*FRAZIL_SCHEMA_REGISTRY", frazil("help stream create"), re.S)


def test_each_mistake_gets_a_line_that_says_what_to_do(guarded, minio):
    frazil = Shell(guarded).loaded()
    down = frazil(f"upsert T - --server 127.0.0.1:{free_port()}", "id\n1\n", code=6)
    assert "start the server with `frazil serve`, or name another with --server" in down
    assert "check --server" in frazil(f"list --server {minio.endpoint}", code=1)
    inside = frazil(f"list --server http://me:hunter2@127.0.0.1:{free_port()}", code=2)
    assert "use --credential" in inside and "hunter2" not in inside
    assert "give --credential ID:SECRET" in frazil("list", code=5, FRAZIL_CREDENTIAL="")
    assert "check --token" in frazil("list --token nonsense", code=5)
    frazil(f"list --token {User(guarded).token}")
    for line in ("describe {}", "upsert {} -", "get {} 1", "changes {} --follow", "compact {}"):
        assert f"did you mean {frazil.table}?" in frazil(line.format(f"{frazil.table}t"), code=4)
    assert "`frazil list` shows" in frazil("status no.such", code=4)
    assert f"did you mean {frazil.namespace}?" in frazil(f"list x{frazil.namespace}", code=4)
    assert "did you mean `frazil upsert`?" in frazil("upsret T", code=2)
    assert "did you mean `frazil job list`?" in frazil("jobs list", code=2)
    assert "did you mean --dry-run?" in frazil("drop T --dryrun", code=2)
    assert "NAMESPACE.TABLE" in frazil("get orders 1", code=2)
    assert "job cancel" in frazil("job", code=2)


def command_names(frazil):
    first = frazil("completion words ''").split()
    return [
        f"{a} {b}".strip()
        for a in first
        for b in (
            frazil(f"completion words {a} ''").split()
            if f"  {a} " in frazil(f"help {a}")[: len(a) + 3]
            else [""]
        )
    ]


def test_each_commands_example_has_its_own_flags_and_is_in_the_man_page(frazil):
    page = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n"],
        input=frazil("man"),
        capture_output=True,
        text=True,
    )
    assert (page.returncode, page.stderr) == (0, "")
    names, manual = command_names(frazil), (ROOT / "docs" / "command-line.md").read_text()
    assert {"serve", "upsert", "grant delete", "dropped restore"} <= set(names)
    for name in names:
        usage, example = frazil(f"help {name}").split("\nExample:\n")
        assert f"frazil {name}" in example and example.strip() in page.stdout
        assert set(re.findall(r"--[a-z0-9-]+", example)) <= set(
            re.findall(r"\n  (--\S+)", usage)
        ), name
        assert name.split()[0] in manual
        if name.split()[-1] in ("delete", "drop", "clean", "compact", "run", "rollback", "revoke"):
            assert "--dry-run" in usage
    for code, meaning in re.findall(r"^\| (\d) \| (.*) \|$", manual, re.MULTILINE):
        assert re.search(rf"{code} +{re.escape(meaning)}", page.stdout)


def test_bash_completes_commands_flags_and_tables(frazil):
    frazil.loaded()
    frazil(f"create '{frazil.namespace}.$(reboot)' id:long")

    offered = frazil.offered
    assert offered("up") == ["upsert"]
    assert offered("help job c") == ["cancel"]
    assert offered("changes a.b --f") == ["--follow", "--from"]
    assert offered(f"get --json {frazil.namespace}") == [frazil.table]
    assert offered(f"run index --branch x {frazil.namespace}") == [frazil.table]
    assert offered(f"job list --table {frazil.namespace}") == [frazil.table]
    assert offered("upsert a.b ") == []


def test_import(imported, monkeypatch):  # noqa: F811
    shell = Shell(imported.server)
    (imported.folder / "day=2024-01-02").mkdir()
    pq.write_table(pa.table({"id": [1]}), imported.folder / "day=2024-01-02/f.parquet")
    table = f"{shell.namespace}_new.t"
    line = f"import {table} {imported.folder} --key id --partition-type day=date"
    assert "--format" in shell(line, code=2)
    assert shell(f"{line} --format hive").startswith("Imported 1 snapshot into")
    assert "is up to date" in shell(f"{line} --format hive")
    assert re.search(r"day +date", shell(f"describe {table}"))
    assert shell.json(f"get {table} 1") == {"id": 1, "day": "2024-01-02"}
    monkeypatch.chdir(imported.folder / "day=2024-01-02")
    assert "is up to date" in shell(f"import {table} .. --format hive")
    assert "absent: No such file" in shell(f"import {table} absent --format hive", code=2)
