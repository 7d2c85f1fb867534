"""Every report takes its opening, its type and its colours from base.html and style.css."""

import re
from importlib.resources import files

import pytest

TEMPLATES = {
    path.name: path.read_text("utf-8")
    for path in files("terrasigma.report").joinpath("templates").iterdir()
}
PAGES = sorted(name for name, source in TEMPLATES.items() if "{% extends" in source)
SHARED = r"body|header|h1|h2|section|table|\.(answer|caveat|warning|first|kind|notes|pass|fail)"


def own_styles(source):
    css = "".join(re.findall(r"(?s){% block style %}(.*?){% endblock %}", source))
    css += "".join(TEMPLATES[name] for name in re.findall(r'include "(\w+\.css)"', css))
    # A page knows best where it may break on paper.
    return re.sub(r"(?s)@media print \{(?:[^{}]|\{[^{}]*\})*\}", "", css)


def test_no_report_has_a_frame_of_its_own():
    frames = {name for name, source in TEMPLATES.items() if re.search("<(style|header)", source)}
    assert frames == {"base.html", "review.html"}
    assert len(PAGES) > 12


@pytest.mark.parametrize("name", PAGES)
def test_a_page_opens_on_an_answer_and_restyles_nothing_shared(name):
    source = TEMPLATES[name]
    assert ('class="answer"' in source) == ("{% block kind %}" in source)
    css = own_styles(source)
    assert not re.search(rf"(?m)(^|[{{}},])\s*({SHARED})\s*[{{,]", css)
    assert not re.search("font-family|:root", css)
