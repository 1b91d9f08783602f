"""The batch report's user interface, in Chromium."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import mammotex
from factories import read_table, write_table
from mammotex.batch.results import ImageResult
from mammotex.batch.tables import build_image_row
from mammotex.data.records import ImageRecord
from mammotex.report.batch import render_batch_report
from mammotex.report.flags import EXPLANATIONS, PLUGIN_FLAG_EXPLANATION
from mammotex.report.gallery import Thumbnail
from mammotex.results import PipelineResult
from mammotex.segmentation.measurements import Measurements

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)
MARKUP = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable_path)


@pytest.fixture
def page(browser):
    """An offline page, which must log no error and request no subresource."""
    errors = []
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type != "error" or errors.append(message.text))
        page.on("request", lambda r: r.is_navigation_request() or errors.append(r.url))
        yield page
    assert not errors


def test_marked_images_are_excluded_from_later_runs(page, cohort, model, tmp_path):
    rows = [row | {"machine": [MARKUP, "b"][n % 2]} for n, row in enumerate(read_table(cohort)[:6])]
    manifest, exclude_path = write_table(tmp_path / "m.csv", rows), tmp_path / "exclude.csv"

    def predict_and_open(name, **options):
        """Open the report of a new run, and return the numbers of its skipped rows."""
        result = mammotex.predict(manifest, model, tmp_path / name, images=cohort.parent, **options)
        page.goto((tmp_path / name / "report.html").as_uri())
        return [row["row"] for row in result.images if row["status"] == "skipped"]

    def save_exclusions():
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(exclude_path)

    predict_and_open("first")
    page.select_option("#scanner", MARKUP)
    page.select_option("#class", "B")
    expect(page.locator("figure b")).to_have_text(["Row 3"])
    page.get_by_label("Bad", exact=True).check()
    save_exclusions()
    assert predict_and_open("second", exclude=exclude_path) == [3]

    page.fill("#row", "6")
    page.get_by_label("Enlarge row 6").click()
    page.keyboard.press("x")
    page.keyboard.press("Escape")
    save_exclusions()
    assert predict_and_open("third", exclude=exclude_path) == [3, 6]


def test_report_of_5000_images_supports_paging_filtering_and_viewer(page, tmp_path):
    label_map = np.repeat(np.arange(4, dtype=np.uint8), 25)[np.newaxis].repeat(100, axis=0)
    encoded_images = [cv2.imencode(suffix, label_map)[1].tobytes() for suffix in (".jpg", ".png")]
    unflagged = PipelineResult(measurements=Measurements(percent_density=50))
    image_results = [
        ImageResult(ImageRecord(Path(str(number))), (unflagged,)) for number in range(5000)
    ]
    image_results[-1] = image_results[-1].with_first_output(flags=("muscle-large", "plugin-flag"))
    result = mammotex.Segmentation(
        [
            build_image_row(number, image_result, predicted="")
            for number, image_result in enumerate(image_results, 1)
        ]
    )
    chunks = render_batch_report(
        result, image_results, [Thumbnail(n, *encoded_images) for n in range(5000)]
    )
    (tmp_path / "report.html").write_text("".join(chunks), encoding="utf-8")
    page.goto((tmp_path / "report.html").as_uri())

    page.click("#forward")
    expect(page.locator("#position")).to_have_text("61–120 of 5000")
    page.click("#show-all")
    page.eval_on_selector("figure:nth-child(5000)", "figure => figure.scrollIntoView()")
    page.wait_for_selector("figure:nth-child(5000) canvas")
    assert page.locator("figure img").count() < 200

    page.select_option("#flag", "plugin-flag")
    page.get_by_label("Enlarge row 5000").click()
    for explanation in (EXPLANATIONS["muscle-large"], PLUGIN_FLAG_EXPLANATION):
        expect(page.locator("#viewer-text")).to_contain_text(explanation)
    overlay = page.locator("#viewer canvas")
    opacities = overlay.evaluate(
        "c => [1, 3, 5, 4.02].map(x => c.getContext('2d').getImageData(c.width * x / 8, 9, 1, 1)"
        ".data[3])"
    )
    assert opacities == [0, 0, 64, 255]  # background, fat, dense tissue and its outline
    assert overlay.bounding_box()["height"] > 400
    page.uncheck("#viewer-overlay")
    expect(overlay).to_be_hidden()
    expect(page.locator("#viewer img")).to_be_visible()
