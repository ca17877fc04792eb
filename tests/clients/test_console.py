"""The web console, in a real Chromium."""

import json
import re
import subprocess
from urllib.parse import urlencode, urlsplit

import pytest
import yaml
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

from tests.integration.test_yielding import Case, gated  # noqa: F401
from tests.support import duck
from tests.support.accounts import ROOT_CREDENTIAL, WITH_AUTH, User
from tests.support.browser import chromium, table_url
from tests.support.paths import BUILD
from tests.support.refs import Ref
from tests.support.rest import RawTable, RawView, ok
from tests.support.server import clean_environment
from tests.support.tables import MANUAL, Subject

pytestmark = pytest.mark.engines

HARMLESS = re.compile(r"Failed to load resource|\[DOM\]")  # Refusals, and hints on forms.
HOSTILE = "<img src=x onerror=alert(1)> & \"é\" 'a'.b/c?d#e%20+"
SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "item", StringType()),
    identifier_field_ids=[1],
)


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a breach of the policy, or a request to another host."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: HARMLESS.match(m.text) or faults.append(m.text))
        page.on("request", lambda r: urlsplit(r.url).hostname == "127.0.0.1" or faults.append(r))
        yield page
    assert not faults


def cells(page, label):
    grid = page.get_by_role("table", name=label, exact=True)
    expect(grid).to_be_visible()
    return grid.evaluate("t => [...t.tBodies[0].rows].map(r => [...r.cells].map(c => c.innerText))")


def figure(page, label):
    return page.get_by_role("group", name=label).locator("strong")


def sign_in(page, secret):
    page.get_by_label("Credential or access token").fill(secret)
    page.keyboard.press("Enter")


def orders(server, *batches):
    subject = Subject.create(server, SCHEMA)
    for keys in batches:
        subject.write([{"id": key, "item": f"item {key}"} for key in keys])
    return subject


@pytest.mark.parametrize("flags", [(), ("--root-credential", "admin:secret")])
def test_the_first_pages_settings_work_as_they_are_pasted(page, start_server, flags):
    server = start_server(*flags)
    page.goto(server.url)
    if flags:
        sign_in(page, "admin:secret")
    expect(page.get_by_text("No tables yet.")).to_be_visible()
    shell, python, _, sql, _ = (
        re.sub(r"\bID\b", "admin", re.sub(r"\bSECRET\b", "secret", text))
        for text in page.locator("pre").all_inner_texts()
    )
    printed = subprocess.check_output(["bash", "-ec", shell], env={"PATH": "/usr/bin:/bin"})
    assert b'"item":"Ice skates"' in printed
    catalog = RestCatalog("default", **yaml.safe_load(python)["catalog"]["default"])
    assert len(catalog.load_table("demo.first_steps").scan().to_arrow()) == 2
    database = duck.connect("httpfs", "avro", "iceberg")
    database.execute(sql.removeprefix("INSTALL iceberg;"))
    assert database.sql("select count(*) from frazil.demo.first_steps").fetchall() == [(2,)]
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_role("link", name="first_steps")).to_be_visible()


def test_the_overview_follows_a_service_that_a_button_runs(page, server):
    subject = orders(server, range(6), range(6, 8), [0, 1])
    page.goto(table_url(server, subject.identifier))
    expect(figure(page, "Rows")).to_have_text("8")
    expect(figure(page, "Deleted share")).to_have_text("20%")
    expect(figure(page, "Index backlog")).to_have_text("1 file")
    expect(page.get_by_label("Up to 4 KiB: 3 files")).to_be_visible()
    assert [row[::2] for row in cells(page, "Partitions")] == [["the whole table", "3"]]

    button = page.get_by_role("button", name="Run compact")
    button.press("Enter")
    expect(figure(page, "Data files")).to_have_text("1")
    expect(figure(page, "Deleted share")).to_have_text("0%")
    expect(button).to_be_focused()

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.get_by_role("button", name="Run clean").click()
    page.get_by_role("link", name="Timeline").click()
    actions = [row[0].split()[0] for row in cells(page, "Timeline")]
    assert "compact" in actions and "clean" not in actions and actions.count("commit") >= 3


def test_rows_are_shown_and_found_with_all_their_digits(page, server):
    large = 2**63 - 1
    subject = orders(server, [large], [1])
    page.goto(table_url(server, subject.identifier, "rows"))
    assert sorted(cells(page, "Rows")) == [["1", "item 1"], [str(large), f"item {large}"]]
    for key, answer in [(large, f"item {large}"), (2, "No row has that key."), ("x", "column id")]:
        page.get_by_label("id", exact=True).fill(str(key))
        page.keyboard.press("Enter")
        expect(page.locator("[aria-live]")).to_contain_text(answer)


def test_the_graph_has_branches_and_tags_and_leads_to_the_past(page, server):
    subject = orders(server, [1])
    first = subject.load().current_snapshot().snapshot_id
    subject.load().manage_snapshots().create_branch(first, "dev").create_tag(first, "v1").commit()
    subject.write([{"id": 2}])
    subject.write([{"id": 3}], branch="dev")
    page.goto(table_url(server, subject.identifier, "snapshots"))
    labels = [row[1].split("\n")[1:] for row in cells(page, "Snapshots")]
    assert labels == [["branch dev"], ["branch main"], ["tag v1"]]
    dev, main, root = page.locator("circle").evaluate_all("all => all.map(c => c.cx.baseVal.value)")
    assert main == root < dev
    page.get_by_role("link", name=str(first)).click()
    assert cells(page, "Rows") == [["1", "item 1"]]


def test_a_long_history_comes_in_pages(page, server, namespace):
    table = RawTable(server.http, namespace).create(properties=MANUAL)
    for _ in range(130):
        table.append()
    for tab, label in [("snapshots", "Snapshots"), ("timeline", "Timeline")]:
        page.goto(table_url(server, (namespace, "t"), tab))
        assert len(cells(page, label)) == 100
        page.get_by_role("button", name="Show older").click()
        expect(page.get_by_role("button", name="Show older")).to_be_hidden()
        assert len(cells(page, label)) == 130


def test_names_and_values_stay_text(page, start_server):
    server = start_server()
    identifier = (HOSTILE, "inner", HOSTILE)
    catalog = server.catalog()
    catalog.create_namespace(identifier[:2])
    fields = [NestedField(1, HOSTILE, StringType(), required=True, doc=HOSTILE)]
    schema = Schema(*fields, NestedField(2, "__proto__", StringType()), identifier_field_ids=[1])
    catalog.create_table(identifier, schema, properties={HOSTILE: HOSTILE})
    subject = Subject(server, "\x1f".join(identifier[:2]), HOSTILE)
    subject.write([{HOSTILE: HOSTILE, "__proto__": "<b>x</b>"}])
    ok(server.http.post(f"{subject.path}/savepoints", json={"name": HOSTILE}))

    reply = page.goto(server.url)
    assert "default-src 'none'" in reply.headers["content-security-policy"]
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(".".join(identifier))
    for tab, label in [("Schema", "Columns"), ("Snapshots",) * 2, ("Timeline",) * 2, ("Rows",) * 2]:
        page.get_by_role("link", name=tab, exact=True).click()
        assert any(HOSTILE in cell for row in cells(page, label) for cell in row)
        assert page.locator("img").count() == 1
    assert cells(page, "Rows") == [[HOSTILE, "<b>x</b>"]]
    page.get_by_role("textbox").fill(HOSTILE)
    page.keyboard.press("Enter")
    assert cells(page, "Found") == [[HOSTILE, "<b>x</b>"]]

    with page.context.new_page() as other:  # Its complaint is no fault of the console's.
        other.goto(server.url)
        with pytest.raises(Exception, match="TrustedHTML"):
            other.evaluate("document.body.innerHTML = '<b></b>'")


def test_it_can_be_searched_and_walked_by_keyboard(page, start_server):
    server = start_server()
    ok(server.http.post("/v1/namespaces", json={"namespace": ["shop"]}))
    for number in range(210):
        RawTable(server.http, "shop", f"t{number:03}").create(properties=MANUAL)
    RawView(server.http, "shop", "totals").create()
    page.goto(server.url)
    links = page.get_by_role("navigation", name="Tables").get_by_role("link")
    expect(page.locator("summary")).to_have_text("shop211")
    for key in ("/", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(links).to_have_count(200)
    page.get_by_role("button", name="11 more…").press("Enter")
    expect(links.nth(200)).to_be_focused()

    page.keyboard.press("/")
    page.keyboard.type("SHOP 20")
    expect(page.get_by_role("status")).to_have_text("12 found")
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("shop.t120")
    page.keyboard.press("/")
    page.keyboard.type("tot\n")
    expect(page.get_by_role("heading", name=re.compile("SQL for"))).to_be_visible()


def test_it_is_light_or_dark_and_remembers_which(page, server):
    def is_dark():
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", color)[0]) < 128

    page.goto(server.url)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    assert not is_dark()


def test_a_job_shows_its_progress_and_can_be_cancelled(page, gated):  # noqa: F811
    case = Case(gated)
    with case.running(requested=True):
        page.goto(f"{case.server.url}/#/jobs")
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        page.wait_for_event("response", lambda reply: "state=running" in reply.url)
    expect(page.get_by_role("table", name="Ended")).to_contain_text("cancelled")


def test_a_stream_shows_its_lag_and_can_be_paused(page, start_server):
    server = start_server()
    source = orders(server, [1, 2])
    name = {"namespace": [source.identifier[0]], "name": "t"}
    body = {"name": "copy", "source-table": name, "table": name | {"name": "copy"}}
    ok(server.http.post("/frazil/v1/streams", json=body))
    page.goto(f"{server.url}/#/streams")
    lag, records = (page.get_by_role("cell").nth(at) for at in (4, 5))
    expect(records).to_have_text("2")
    expect(lag).to_have_text("0")
    page.get_by_role("button", name="Pause copy").click()
    expect(page.get_by_role("button", name="Resume copy")).to_be_focused()
    assert ok(server.http.get("/frazil/v1/streams/copy"))["status"]["state"] == "paused"


def test_a_caller_signs_in_and_sees_only_what_it_may(page, start_server):
    server = start_server(*WITH_AUTH)
    mine, other = orders(server, [1]), orders(server)
    user = User(server).may("read", mine.identifier[0])
    page.goto(table_url(server, mine.identifier))
    for wrong, message in [("nobody:nothing", "secret is wrong"), ("nönsense", "Sign in again")]:
        sign_in(page, wrong)
        expect(page.get_by_role("alert")).to_contain_text(message)
    sign_in(page, user.credential)
    expect(figure(page, "Rows")).to_have_text("1")
    expect(page.locator("summary bdi")).to_have_text([mine.identifier[0]])
    assert user.credential.split(":")[1] not in json.dumps(page.evaluate("({...sessionStorage})"))
    page.get_by_role("button", name="Run compact").click()
    expect(page.get_by_role("alert")).to_contain_text("has no grant")

    ok(server.http.post(f"{user.path}/revoke"))
    page.get_by_role("link", name="Jobs").click()
    sign_in(page, ROOT_CREDENTIAL)
    expect(page.get_by_text(other.identifier[0])).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_a_missing_table_and_a_server_that_is_down_say_what_to_do(page, start_server):
    server = start_server()
    page.goto(table_url(server, (server.new_namespace(), "gone")))
    expect(page.get_by_role("alert")).to_contain_text("Search for it on the left")
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_text("No job is under way.")).to_be_visible()
    server.stop()
    advice = f"Cannot reach {server.url}. Check that frazil is running."
    expect(page.get_by_role("alert")).to_have_text(advice)
    server.start()
    expect(page.get_by_role("alert")).to_be_hidden()


def switch(page):
    return page.get_by_label("Branch or tag")


def tables(page):
    return page.get_by_role("navigation", name="Tables").get_by_role("link")


def test_every_page_stays_on_the_chosen_ref(page, start_server):
    server = start_server()
    subject = orders(server, [1], [2])
    dev = Ref(server).branch("dev")
    dev.its(subject).write([{"id": 3, "item": "new"}])
    RawView(dev.http, subject.identifier[0], "totals").create()
    page.goto(table_url(server, subject.identifier))
    expect(figure(page, "Rows")).to_have_text("2")
    switch(page).select_option("dev")
    for _ in range(2):
        expect(figure(page, "Rows")).to_have_text("3")
        expect(tables(page)).to_have_text(["t", "totalsview"])
        expect(switch(page)).to_have_value("dev")
        page.reload()
    page.get_by_role("button", name="Run compact").click()
    expect(figure(page, "Data files")).to_have_text("1")
    assert subject.status()["data-files"] == 2
    page.get_by_role("link", name="Snapshots").click()
    assert len(cells(page, "Snapshots")) == 4
    page.get_by_role("table").get_by_role("link").first.click()
    assert ["3", "new"] in cells(page, "Rows")
    tables(page).last.click()
    expect(page.get_by_role("heading", name=re.compile("SQL for"))).to_be_visible()
    page.get_by_role("link", name="Streams").click()
    expect(page.get_by_text("Streams read and write only main.")).to_be_visible()

    subject.run("compact")
    page.get_by_role("link", name="Jobs").click()
    expect(page.get_by_role("table", name="Ended")).to_contain_text("compact")
    assert {row[2] for row in cells(page, "Ended")} == {"dev"}
    switch(page).select_option("main")
    expect(tables(page)).to_have_text(["t"])
    assert [row[2] for row in cells(page, "Ended") if "compact" in row[0]] == ["main", "dev"]
    page.get_by_role("row").filter(has_text="dev").first.get_by_role("link").click()
    expect(page.get_by_text("on branch dev")).to_be_visible()
    page.go_back()
    expect(switch(page)).to_have_value("main")


def test_the_first_pages_settings_name_the_ref(page, start_server):
    server = start_server()
    Ref(server).branch("2.0")
    page.goto(f"{server.url}/#/?ref=2.0")
    expect(page.locator("pre")).to_have_count(5)
    shell, python, commands, sql, spark = page.locator("pre").all_inner_texts()
    env = clean_environment() | {"PATH": f"{BUILD}:/usr/bin:/bin"}
    printed = subprocess.check_output(["bash", "-ec", f"{shell}\n{commands}"], env=env, text=True)
    assert "demo.first_steps" in printed and not server.catalog().list_namespaces()
    catalog = RestCatalog("default", **yaml.safe_load(python)["catalog"]["default"])
    assert catalog.table_exists("demo.first_steps")
    database = duck.connect("httpfs", "avro", "iceberg")
    database.execute(sql.removeprefix("INSTALL iceberg;"))
    assert database.sql("select count(*) from frazil.demo.first_steps").fetchall() == [(2,)]
    assert spark.endswith("spark.sql.catalog.frazil.warehouse 2.0")


def test_a_tag_has_no_control_that_writes_and_an_unknown_ref_shows_nothing(page, start_server):
    server = start_server()
    subject = orders(server, [1])
    Ref(server).tag("v1")
    subject.write([{"id": 2}])
    address = table_url(server, subject.identifier)
    page.goto(f"{address}&ref=v1")
    expect(figure(page, "Rows")).to_have_text("1")
    assert cells(page, "Services") and page.locator("main button").count() == 0
    for name in (".", HOSTILE):
        page.goto(f"{address}&{urlencode({'ref': name})}")
        expect(page.get_by_role("alert")).to_have_text(f"There is no branch or tag “{name}”.")
        assert tables(page).count() == 0 and page.locator("img").count() == 1
    page.get_by_role("link", name="Show the branches and tags").click()
    assert [row[:2] for row in cells(page, "Branches and tags")] == [
        ["main", "branch"],
        ["v1", "tag"],
    ]


def test_refs_are_listed_and_compared_and_their_merge_is_in_the_history(page, start_server):
    server = start_server()
    subject = orders(server, [1])
    namespace = subject.identifier[0]
    for name in ("gone", "old"):
        RawTable(server.http, namespace, name).create(properties=MANUAL)
    dev = Ref(server).branch("dev")
    dev.its(subject).write([{"id": 2}])
    catalog = dev.catalog()
    catalog.drop_table((namespace, "gone"))
    catalog.rename_table((namespace, "old"), (namespace, HOSTILE))
    catalog.create_namespace("web")
    dev.tag("v1")
    subject.write([{"id": 3}])

    page.goto(server.url)
    page.get_by_role("link", name="Branches").click()
    assert cells(page, "Branches and tags")[1][:4] == ["dev", "branch", "main", "against main"]
    page.get_by_role("link", name="against main").click()
    changes = {row[2]: (row[0], row[3]) for row in cells(page, "Changes")}
    assert changes.pop(f"{namespace}.t")[1].startswith("stored rows 1 → 2\nsnapshot ")
    assert changes == {
        f"{namespace}.gone": ("dropped", ""),
        f"{namespace}.{HOSTILE}": ("renamed", f"name {namespace}.old → {namespace}.{HOSTILE}"),
        "web": ("created", ""),
    }
    page.get_by_role("link", name=f"{namespace}.gone").click()
    expect(figure(page, "Rows")).to_have_text("0")
    page.go_back()
    page.get_by_role("link", name="Swap").click()
    expect(page.get_by_role("heading", name="1 change on main")).to_be_visible()
    switch(page).select_option("dev")
    expect(page.get_by_role("heading", name="4 changes on dev")).to_be_visible()
    page.get_by_label("Compare with").select_option("v1")
    expect(page.get_by_text("It has changed nothing")).to_be_visible()

    page.get_by_role("link", name="Log").click()
    log = cells(page, "Log")
    assert (log[0][1], log[0][3]) == ("web", dev.head) and log[4][2] == "from main"
    dev.merge()
    page.goto(table_url(server, subject.identifier, "timeline"))
    assert ["merge", "from dev"] in [row[::3] for row in cells(page, "Timeline")]


def test_a_long_diff_comes_in_pages(page, start_server):
    dev = Ref(start_server()).branch("dev")
    for number in range(210):
        ok(dev.http.post("/v1/namespaces", json={"namespace": [f"n{number}"]}))
    page.goto(f"{dev.url}/#/diff?ref=dev")
    assert len(cells(page, "Changes")) == 200
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()
    assert len(cells(page, "Changes")) == 210
