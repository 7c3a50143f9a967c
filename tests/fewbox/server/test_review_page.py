"""The page in real Chromium, with real keys and drags."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, timeout=0)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert errors == []


def wait_for_actions(page):
    page.evaluate("() => pending")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    wait_for_actions(page)


def drag(page, *points):
    """From one point of the image to another."""
    top = page.locator("canvas").bounding_box()["y"]
    for point, button in zip(points, (page.mouse.down, page.mouse.up), strict=True):
        x, y = page.evaluate("(point) => toScreen(point)", point)
        page.mouse.move(x, y + top, steps=2)
        button()
    wait_for_actions(page)


def finish(page, server):
    page.click("#finish")
    wait_for_actions(page)
    expect(page.locator("#notice")).to_contain_text("All saved")
    assert server.process.wait() == 0


def test_accept_drag_and_undo(run, review, page):
    server = review(run)
    clicks = [server.request_json(f"click/{index}") for index in range(4)]
    page.goto(server.url)
    wait_for_actions(page)
    press(page, "Enter", "ArrowRight", "Enter", "Enter", "z")  # faster than the server answers
    expect(page.locator("#count")).to_contain_text("2 of")

    x1, y1, x2, y2 = clicks[3]["predicted"]
    drag(page, (x2, (y1 + y2) / 2), (x2 - 3, y1))
    drag(page, (x1, y1), (x1 + 1, y1 + 2))
    assert server.request_json("click/3")["saved"] == pytest.approx(
        [x1 + 1, y1 + 2, x2 - 3, y2], abs=0.3
    )
    press(page, "Control+z")
    expect(page.locator("#state")).to_contain_text("saved")

    page.reload()
    wait_for_actions(page)
    expect(page.locator("#count")).to_contain_text("3 of")
    assert page.evaluate("() => current.index") == 1  # the one that was skipped
    finish(page, server)
    assert server.read_corrected_boxes() == {
        tuple(clicks[0]["point"]): clicks[0]["predicted"],
        tuple(clicks[2]["point"]): clicks[2]["predicted"],
        tuple(clicks[3]["point"]): pytest.approx([x1, y1, x2 - 3, y2], abs=0.3),
    }


def test_drawing_the_first_boxes(tmp_path, run_label, review, page):
    name = "<b>leaf</b>"
    run_label(tmp_path, "--rename", f"leaf={name}", files=["points.json"])
    server = review(tmp_path)
    page.goto(server.url)
    wait_for_actions(page)
    press(page, "Enter")  # there is nothing to accept yet
    drag(page, (50, 50), (50.2, 50.2))  # an accidental drag
    assert not (tmp_path / "corrections.jsonl").exists()

    page.select_option("#filter", label=name)
    wait_for_actions(page)
    expect(page.locator("#label")).to_have_text(name)
    drag(page, (60, 40), (-5, 10))  # backward, and out of the image
    assert server.request_json("click/1")["saved"] == pytest.approx([0, 10, 60, 40], abs=0.3)
    press(page, *["ArrowRight"] * 20)
    expect(page.locator("#notice")).to_contain_text("That was the last one")
    finish(page, server)


def test_an_edit_that_is_not_saved_says_so(run, review, page):
    server = review(run)
    page.goto(server.url)
    wait_for_actions(page)
    (run / "corrections.jsonl").mkdir()  # so that writing fails
    press(page, "Enter")
    expect(page.locator("#error")).to_contain_text("Not saved")
    expect(page.locator("#count")).to_contain_text("0 of")


def test_the_report_opens_offline(label_run, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((label_run / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator(".lead, h2").all_inner_texts()[1:3] == [
        "The least certain boxes",
        "Box these images next",
    ]
    expect(page.locator(".cards")).to_contain_text("Mean IoU")
