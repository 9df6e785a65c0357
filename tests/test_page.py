"""The page, in Chromium. A failing proxy is played by the browser's own request routing."""

import gzip
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.coinc_writer import document, psd_elements, to_json, to_xml
from harness.events import BNS, change, inject, read_fits
from programs import program

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser, service):
    page, url, faults = (
        browser.new_page(viewport={"width": 1280, "height": 720}),
        f"http://127.0.0.1:{service.port}/",
        [],
    )
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.removeprefix("blob:").startswith(url) or faults.append(request.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults


def pick(page, **files):
    page.locator("#files").set_input_files(
        [{"name": name, "mimeType": "", "buffer": body} for name, body in files.items()]
    )


def test_one_call_gives_the_figures_the_source_a_position_and_the_files(page):
    calls = []
    page.on("request", lambda request: calls.append(request.method))
    page.get_by_role("button", name="Example").click()
    figures = page.locator("#figures")
    expect(figures).to_contain_text(re.compile(r"90% in \d\d\.\d deg².*\d{3} ± \d{3} Mpc.*Viewing angle.*HasNS 0\.0%"))
    expect(page.locator("#map")).to_have_js_property("naturalWidth", 800)
    assert calls.count("POST") == 1
    for shown in (figures, page.locator("#map")):
        box = shown.bounding_box()
        assert box["y"] + box["height"] <= 720
    with page.expect_download() as download:
        page.get_by_role("link", name="FITS").click()
    assert download.value.suggested_filename == "GPS1186741861.53.multiorder.fits"
    assert read_fits(Path(download.value.path()).read_bytes())[1]["METHOD"] == "joint"
    page.get_by_label("RA in degrees").fill("200")
    page.get_by_label("Dec in degrees").fill("10")
    page.keyboard.press("Enter")
    expect(figures).to_contain_text("at the 100.0% credible level")

    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    # The picture's text is 22 pixels high.
    assert 22 * page.locator("#map").bounding_box()["width"] / 800 >= 9


def test_files_are_told_apart_by_content_and_a_psd_can_follow(page, event):
    other = inject(1, template=BNS).event
    pick(page, psd=to_xml(event, psd=False), second=gzip.compress(to_xml(other)))
    uses, figures = page.locator("#uses"), page.locator("#figures")
    expect(figures).to_contain_text("kde")
    expect(uses).to_contain_text(re.compile("psd: the trigger.*second: another trigger, not used"))
    pick(page, noise=gzip.compress(document(psd_elements(event.triggers))))
    expect(figures).to_contain_text("HasNS 0.0%")
    expect(uses).to_contain_text("noise: PSDs")
    pick(page, third=to_json(other))
    expect(figures).to_contain_text("HasNS 100.0%")
    expect(uses).not_to_contain_text("noise")


def test_the_same_file_can_be_picked_again_and_a_dragged_picture_changes_nothing(page, event, tmp_path):
    figures, path = page.locator("#figures"), tmp_path / "coinc.xml"
    for version in (event, event.without(["V1"])):
        path.write_bytes(to_xml(version))
        page.locator("#files").set_input_files(path)
        expect(figures).to_contain_text(re.compile(f"in {', '.join(t.detector for t in version.triggers)}Peak"))
    assert page.locator("#files").input_value() == ""
    page.locator("#drop").dispatch_event("drop", {"dataTransfer": page.evaluate_handle("new DataTransfer()")})
    page.get_by_label("Method").select_option("refined")
    expect(figures).to_contain_text("refined")


def test_a_file_of_many_events_offers_them(page, event):
    pick(page, many=to_xml(event, event.without(["V1"]), event))
    expect(page.get_by_role("status")).to_contain_text("many holds 3 events")
    page.get_by_label("Event").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator("#figures")).to_contain_text(re.compile("Event1; SNR .* in H1, L1Peak"))


def test_a_refusal_names_the_file_and_a_step_that_the_page_allows(page, event):
    status = page.get_by_role("status")
    pick(page, bad=b'{"<b>bold</b>": 1}')
    expect(status).to_contain_text("bad: <b>bold</b>: unknown name")
    expect(page.locator("#result")).to_be_hidden()
    pick(page, old=to_xml(event, series=False, psd=False, without=["process"]))
    expect(status).to_contain_text(re.compile("old: .*no SNR series.*Pick another file"))
    expect(status).not_to_contain_text("PSD")
    pick(page, broken=to_xml(change(event, "V1", series=lambda t: type(t.series)(0, 2048, t.series.values[:2]))))
    page.get_by_role("button", name="Leave V1 out").click()
    expect(page.locator("#uses")).to_contain_text("without V1")
    expect(page.locator("#figures")).to_contain_text("in H1, L1Peak")


@pytest.mark.parametrize(
    ("proxy", "message"),
    [
        (lambda route: route.abort(), "did not answer"),
        (lambda route: route.fulfill(status=502, content_type="text/html", body="<h1>Bad Gateway"), "status 502"),
        (lambda route: route.fulfill(status=200, content_type="text/html", body="<h1>Sign in"), "in its place"),
        (lambda route: route.fulfill(status=200, content_type="application/zip", body="PK"), "not skylocator's"),
    ],
)
def test_a_failing_connection_is_explained_and_can_be_tried_again(page, event, proxy, message):
    page.route("**/localize?*", proxy, times=1)
    pick(page, event=to_json(event))
    expect(page.get_by_role("status")).to_contain_text(message)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#figures")).to_contain_text("joint")


def test_a_token_is_asked_for_in_the_pages_own_terms(page, event):
    def guard(route):
        if route.request.headers.get("authorization") == "Bearer right":
            return route.fallback()
        return route.fulfill(status=401, json={"detail": "this needs the header"})

    page.route("**/localize?*", guard)
    pick(page, event=to_json(event))
    expect(page.get_by_role("status")).to_contain_text("Enter it in the Token box")
    for token, place, text in (
        ("wrong", "#status", "token is wrong"),
        ("é€", "#status", "wrong"),
        ("right", "#figures", "joint"),
    ):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator(place)).to_contain_text(text)
