"""Run the tutorial and the README's demo, and renew their printed output and their pictures.

    python docs/make_pictures.py [FOLDER]

It needs Chromium, and takes a few minutes. The examples run in FOLDER if one is given, so that a
second run can resume their audits.
"""

import io
import os
import shutil
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from examples import EXAMPLE, run
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
COLUMNS, PAGE_WIDTH, MARGIN = 90, 960, 12
# Each picture's audit, and the elements of that audit's report that it shows.
PICTURES = {
    "verdict": ("audit", "h1", ".tiles"),
    "results": ("audit", "h2:text-is('Results') ~ .scroll"),
    "distances": ("audit", "figure:has(h3:has-text('accuracy against eps'))"),
    "epoch": ("audit", "figure:has(h3:has-text('An epoch'))"),
    "defences": ("defences", "h2:text-is('Defences')", "h2:text-is('Defences') ~ .scroll"),
}


def renew_output(page):
    """Run a page's examples up to the last whose output it shows, and put in what they print."""
    text, names = page.read_text(), {}
    last = max(one.start() for one in EXAMPLE.finditer(text) if one["output"] is not None)

    def renewed(example):
        if example.start() > last:
            return example[0]
        with redirect_stdout(io.StringIO()) as printed:
            run(example["language"], example["code"], names)
        if example["output"] is None:
            return example[0]
        lines = printed.getvalue().replace(f"{Path.cwd()}{os.sep}", "").splitlines()
        output = "\n".join(line.rstrip() for line in lines).strip("\n")
        return f"{text[example.start() : example.start('output')]}{output}\n```"

    page.write_text(EXAMPLE.sub(renewed, text))


def take_pictures():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": PAGE_WIDTH, "height": 800})
        for name, (audit, *elements) in PICTURES.items():
            page.goto(Path(audit, "report.html").resolve().as_uri())
            first, last = (page.locator(elements[end]).first.bounding_box() for end in (0, -1))
            clip = {
                "x": first["x"] - MARGIN,
                "y": first["y"] - MARGIN,
                "width": first["width"] + 2 * MARGIN,
                "height": last["y"] + last["height"] - first["y"] + 2 * MARGIN,
            }
            page.screenshot(path=DOCS / "pictures" / f"{name}.png", clip=clip, full_page=True)


if __name__ == "__main__":
    os.environ["COLUMNS"] = str(COLUMNS)
    with TemporaryDirectory() as scratch, chdir(sys.argv[1] if sys.argv[1:] else scratch):
        renew_output(DOCS.parent / "README.md")
        renew_output(DOCS / "tutorial.md")
        take_pictures()
