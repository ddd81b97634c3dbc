"""Emptying a field is never a fault, on whatever pages there are."""

import pytest

from inspector.ui.kit.feedback import UNEXPECTED
from inspector.ui.kit.navigation import PAGES
from tests.ui.helpers import open_page, problems

LINK = {"other": "sample:lunarlander_mixed.npz", "select.top_k": 20, "load.max_episode_steps": 300}
EMPTY = {"number_input": None, "text_input": "", "text_area": ""}


@pytest.mark.parametrize("page", PAGES)
def test_each_field_of_a_page_can_be_emptied(page):
    at = open_page(page, **LINK)
    at.segmented_control(key="source-kind").set_value("Path").run()
    place = (lambda: at) if page == PAGES[0] else (lambda: at.main)  # the sidebar is the same on every page
    fields = [(kind, field.id) for kind in EMPTY for field in place().get(kind)]
    for kind, identity in fields:
        field = next((field for field in place().get(kind) if field.id == identity), None)
        if field is not None and not field.disabled and field.value != EMPTY[kind]:
            field.set_value(EMPTY[kind]).run()
            assert problems(at) == [], field.label


def test_each_field_in_the_browser_can_be_emptied(app):
    app.open(**LINK)
    for link in app.page.get_by_test_id("stHeader").locator("a[data-testid=stTopNavLink]:visible").all_inner_texts():
        app.goto(link.strip())
        fields = app.page.get_by_test_id("stMain").locator("input[type=number]:visible, input[type=text]:visible")
        for i in range(fields.count()):
            field = fields.nth(i)
            if i < fields.count() and field.get_attribute("role") != "combobox" and field.input_value():
                field.fill("")
                field.press("Enter")
                field.blur()
                app.page.wait_for_timeout(300)  # a field that refuses to be empty starts no run to wait for
                app.wait_until_idle()
                faults = app.page.get_by_test_id("stException").or_(app.page.get_by_text(UNEXPECTED))
                assert faults.count() == 0, (link, i)
