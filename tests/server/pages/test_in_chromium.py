import csv
import shutil
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import missing
from tests.support.browser import QUIET_CHROMIUM
from tests.support.running import write
from tests.support.server import PASSWORD, Api

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector(".drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        missing("Chromium is not installed (Debian: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_CHROMIUM)


@pytest.fixture
def open_page(chromium, site, new_email):
    """Logs in by keyboard. The test fails on a console error, or a request to another origin."""
    complaints, urls, pages = [], [], []

    def make(path="/", **settings):
        pages.append(page := chromium.new_page(base_url=site.url, **settings))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: urls.append(request.url))
        page.goto(path)
        expect(page.get_by_label("E-mail address")).to_be_focused()
        page.keyboard.type(new_email())
        page.keyboard.press("Tab")
        page.keyboard.type(f"{PASSWORD}\n")
        page.wait_for_url(site.url + path)
        return page

    make.complaints = complaints
    yield make
    for page in pages:
        page.close()
    assert complaints == []
    assert [url for url in urls if not url.startswith(f"{site.url}/")] == []


def downloaded(page, act):
    with page.expect_download() as download:
        act()
    return download.value.path()


def rows_behind(page, link):
    path = downloaded(page, page.get_by_role("link", name=link).click)
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def tab_to(page, target):
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            assert target.evaluate("element => getComputedStyle(element).outlineStyle") == "solid"
            return
    pytest.fail(f"Tab does not reach {target}")


def test_dropped_file_becomes_a_result_then_a_delta_and_a_trigger(open_page, site, examples):
    page = open_page()
    page.evaluate(DROP, ["leads.csv", (examples / "match/contacts.csv").read_text()])
    expect(page.get_by_text("2 of 4 contacts matched").first).to_be_visible()
    expect(page.get_by_role("heading", name="Confidence of the best candidate")).to_be_visible()
    result = rows_behind(page, "Download result")
    assert [row["match_status"] for row in result] == ["matched", "none", "matched", "ambiguous"]
    expect(page.locator(".matches tbody tr").first).to_contain_text(result[0]["match_reason"])

    header, robert, *_ = (examples / "match/people.csv").read_text().splitlines()
    write("changed.csv", f"{header}\n{robert.replace('gold', 'platinum')}\n")
    write("events.csv", "person_id,type,date\np3,job change,2099-01-01\n")
    site.run("population", "load", Path("changed.csv").absolute(), "--action", "inc")
    site.run("population", "events", Path("events.csv").absolute())
    site.run("population", "nightly")
    page.reload()
    assert [(row["id"], row["ref_segment"]) for row in rows_behind(page, "Delta of")] == [("c1", "platinum")]
    assert [row["id"] for row in rows_behind(page, "Trigger of")] == ["c3"]


def test_states_change_and_are_announced_without_a_reload(open_page, site):
    page = open_page()
    with closing(Api(base_url=site.url)) as api:
        api.headers["Authorization"] = "Bearer " + next(
            each["value"] for each in page.context.cookies() if each["name"] == "rowmill_login"
        )
        page.goto(f"/files/{(file_id := api.new_file())}")
        page.evaluate("window.isTheSame = true")
        page.get_by_role("link", name="Delete").focus()
        api.steer(file_id, "initiate")
        expect(page.get_by_role("status")).to_have_text("Uploading")
        api.send_part(file_id, 1, b"first_name,last_name,city\nWei,,Milton\n")
        api.steer(file_id, "complete")
        expect(page.get_by_role("status")).to_have_text("Validation failed")
        expect(page.locator(".notice")).to_have_text(api.file(file_id)["error_message"])
    expect(page.get_by_role("link", name="Delete")).to_be_focused()
    assert page.evaluate("window.isTheSame")


def test_keyboard_alone_uploads_filters_downloads_and_deletes(open_page, examples):
    page = open_page()
    tab_to(page, page.get_by_label("Drop a file here"))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(examples / "match/contacts.csv")
    tab_to(page, page.get_by_label("Include households"))
    for key in ("Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(link := page.get_by_role("link", name="Download result")).to_be_visible()
    tab_to(page, link)
    assert b"household" in downloaded(page, lambda: page.keyboard.press("Enter")).read_bytes()
    tab_to(page, page.get_by_role("searchbox"))
    page.keyboard.type("OKAFOR\n")
    expect(page.locator(".matches tbody tr")).to_have_count(1)
    for role, name in (("link", "Delete"), ("button", "Delete file")):
        tab_to(page, page.get_by_role(role, name=name))
        with page.expect_navigation():
            page.keyboard.press("Enter")
    expect(page.get_by_text("No files yet")).to_be_visible()


def test_no_page_scrolls_sideways_on_a_phone(open_page, examples):
    page = open_page(viewport={"width": 360, "height": 740}, color_scheme="dark")
    page.get_by_label("Dataset").fill("D" * 200)
    page.evaluate(DROP, [f"{'n' * 200}.csv", (examples / "match/contacts.csv").read_text()])
    expect(page.get_by_role("link", name="Download result")).to_be_visible()
    widths = {}
    for link in (
        "Delete",
        "Keep it",
        "Files",
        "Datasets",
        "DDD",
        "Lookups",
        "networks",
        "Log schemas",
        "Shop",
    ):
        with page.expect_navigation():
            page.get_by_role("link", name=link).first.click()
        widths[link] = page.evaluate("document.documentElement.scrollWidth")
    assert widths == dict.fromkeys(widths, 360)
    archive = zipfile.ZipFile(downloaded(page, page.get_by_role("link", name="Swift").click))
    assert any(name.endswith(".swift") for name in archive.namelist())


def test_upload_works_without_script(open_page, examples):
    page = open_page("/datasets", java_script_enabled=False)
    page.get_by_label("Name of a new dataset").fill("Fair")
    page.get_by_role("button", name="Make dataset").click()
    page.get_by_label("Drop a file here").set_input_files(examples / "match/contacts.csv")
    page.get_by_role("button", name="Upload and match").click()
    expect(page.get_by_role("link", name="Download result")).to_be_visible()
    expect(page.get_by_role("link", name="Fair")).to_be_visible()


def test_refused_upload_is_explained_beside_the_form(open_page):
    page = open_page()
    page.evaluate(DROP, ["large.csv", "x" * (3 << 20)])
    expect(page.get_by_role("alert")).to_have_text("A file has at most 2 MiB.")
    page.evaluate(DROP, ["empty.csv", ""])
    expect(page.get_by_role("alert")).to_have_text("This file is empty.")
    assert "400" in open_page.complaints.pop()
