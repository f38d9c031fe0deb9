"""The report in a real Chromium: on a phone, on a desktop, and in print."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

import foolmeter

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
A4_TEXT_WIDTH = 718
CLIPPED = """() => [...document.querySelectorAll('.scroll')]
    .filter(box => box.scrollWidth > box.clientWidth + 1).length"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_the_report_fits_a_phone_a_desktop_and_paper_and_loads_nothing(
    eeg_model, eeg_file, tmp_path
):
    options = {"attack": ["synthesis", "square", "noise"], "access": "scores", "queries": 100}
    options |= {"queries_per_input": 5, "defence": "bandpass", "limit": 40}
    address = foolmeter.audit(eeg_model, eeg_file, quiet=True, **options).save(tmp_path).as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        assert [url for url in fetched if not url.startswith("data:")] == [address]
        for width, media in ((360, "screen"), (1280, "screen"), (A4_TEXT_WIDTH, "print")):
            page.set_viewport_size({"width": width, "height": 740})
            page.emulate_media(media=media)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            verdict = page.locator(".lead").bounding_box()
            assert verdict["y"] + verdict["height"] < 740
            assert width == 360 or page.evaluate(CLIPPED) == 0
        assert page.evaluate("[...document.images].filter(one => one.naturalWidth).length") == 7
        assert page.locator("details table").first.evaluate("table => table.checkVisibility()")
        assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 6
