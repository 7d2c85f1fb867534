"""Read a report's words, tables and pictures, and open it in Chromium."""

import base64
import io
import re
import shutil
from contextlib import contextmanager
from html import unescape

import numpy as np
import pytest
from PIL import Image, ImageColor

MARKUP = '</title><b id="injected">A & "B"</b>{{ 7 * 7 }}'


def text(html):
    return " ".join(unescape(re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", html)).split())


def table(html, name):
    body = re.search(rf'(?s)<section id="{name}">.*?<tbody>(.*?)</tbody>', html)[1]
    rows = re.findall(r"(?s)<tr.*?</tr>", body)
    return [[text(cell) for cell in re.findall(r"(?s)<t[dh].*?</t[dh]>", row)] for row in rows]


def image(html, description):
    data = re.search(rf'base64,([^"]*)" alt="{description}"', html)[1]
    return np.array(Image.open(io.BytesIO(base64.b64decode(data))).convert("RGBA"))


def rgba(colour):
    return ImageColor.getcolor(colour, "RGBA")


@contextmanager
def in_chromium(html, folder, **options):
    """Yield a tab; then check that the page fetched nothing and logged nothing."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("Chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    path = folder / "report.html"
    path.write_text(html, encoding="utf-8")
    requests, problems = [], []
    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium).new_page(offline=True, **options)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: problems.append(message.text))
        tab.on("pageerror", lambda error: problems.append(error))
        tab.goto(path.as_uri())
        yield tab
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    # Software WebGL remarks on its own speed.
    assert not [own for own in problems if not re.search("GPU stall|software WebGL", str(own))]


def check_in_chromium(html, folder, n_images):
    with in_chromium(html, folder) as tab:
        widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == n_images
        assert all(widths)
        assert not tab.locator("#injected").count()
        for width in (1280, 780, 360):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.locator("header .answer").count() == 1
        tab.set_viewport_size({"width": 1280, "height": 800})
        for part in tab.locator(".answer, .first").all():
            assert part.evaluate("part => part.getBoundingClientRect().bottom") < 800
        for link in tab.locator("header a[href^='#']").all():
            assert tab.locator(link.get_attribute("href")).count() == 1
