from dataclasses import replace

import numpy as np
import pytest

import inspector
from inspector.figures.report import report_html
from inspector.ui.settings import SAMPLE_FOLDER
from tests.ui.edges import EDGES

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><a href='x'>"


@pytest.mark.parametrize("edge", EDGES)
def test_odd_data_gets_every_section(edge):
    body = report_html(EDGES[edge]()).partition("<body>")[2]
    assert body.count("<h2>") == 5
    assert "Not shown" not in body


def test_the_report_draws_offline_and_names_stay_text(app, tmp_path):
    ds = inspector.load(SAMPLE_FOLDER / "cartpole_broken")
    ds = replace(ds, observations={MARKUP: ds.observations}, sources=(MARKUP,), assumptions=(MARKUP,))
    ds = replace(ds, stored=replace(ds.stored, next_observations={MARKUP: ds.stored.next_observations}))
    ds = replace(ds, final_observations={MARKUP: ds.final_observations})
    path = tmp_path / "report.html"
    path.write_text(report_html(ds, MARKUP), encoding="utf-8")

    page, requests, errors = app.page, [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(path.as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.plotly-graph-div')].every(d => d._fullLayout)")

    assert page.locator(".js-plotly-plot").count() >= 7
    assert page.locator(".barlayer path").count() > 20
    assert page.locator(".heatmaplayer image").count() >= 4
    drawn = page.evaluate("document.querySelector('.js-plotly-plot')._fullData.map(trace => [...trace.y])")
    assert np.sum(drawn) == ds.n_episodes
    assert "unmarked-reset" in page.locator(".card.error").last.inner_text()
    assert page.locator("h1").inner_text() == MARKUP
    assert page.locator("img, a").count() == 0
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [path.as_uri()]
    assert errors == []
