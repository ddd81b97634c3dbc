"""No page shows a traceback or an error, whatever is open."""

import pytest

from inspector.ui.kit.navigation import PAGES
from inspector.ui.session.view import View
from tests.formats.test_libraries import TRUTHS
from tests.ui.helpers import EDGES, SAMPLES, open_page, problems, switch, texts


def visit_all(source, **params):
    at = open_page(PAGES[0], source, **params)
    for page in PAGES:
        switch(at, page)
        assert problems(at) == [], page
        assert at.title[0].value == page.capitalize()
        yield page, at


@pytest.mark.parametrize("sample", SAMPLES)
def test_samples(sample):
    for page, at in visit_all(sample):
        assert page in ("checks", "your batch") or bool(at.error) == (page == "overview" and "broken" in sample), page
        assert sample in texts(at)


@pytest.mark.parametrize("family", sorted({name.split("/")[0] for name in TRUTHS}))
def test_families(family):
    truth = next(truth for name, truth in TRUTHS.items() if name.startswith(f"{family}/"))
    for page, at in visit_all(**View((str(truth["path"]),), truth.get("load", {})).params()):
        assert page in ("checks", "your batch") or not at.error, page


@pytest.mark.parametrize("edge", EDGES)
def test_edges(edge):
    for page, at in visit_all(EDGES[edge]()):
        markdown = [item.value for kind in ("markdown", "caption", "info", "warning", "error") for item in at.get(kind)]
        assert not [text for text in markdown if "![x]" in text and "`" not in text], page


def test_an_empty_selection_is_explained_and_can_be_cleared():
    for page, at in visit_all(None, **{"select.min_length": 10_000}):
        assert page == "source" or "No episode is selected" in texts(at)
    switch(at, "overview")
    at.main.button[0].click().run()
    assert "Episodes: 101" in texts(at)
