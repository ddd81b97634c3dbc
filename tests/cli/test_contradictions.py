"""Figures that the next observations prove wrong never stand alone."""

import json

import numpy as np
import pytest

import inspector
from inspector.cli import main
from inspector.figures.report import report_html
from tests.loader.test_properties import drawn
from tests.ui.helpers import open_page, texts


@pytest.fixture
def unflagged(tmp_path):
    """Twelve episodes, of which the third has lost its flag."""
    arrays, lengths = drawn(1)
    arrays["done"][lengths[:3].sum() - 1] = False
    np.savez(tmp_path / "steps.npz", **arrays)
    return tmp_path / "steps.npz"


@pytest.mark.parametrize("flags", [[], ["--jobs", "1"]])
def test_the_summary_says_so_first_with_the_figures_after_the_repair(unflagged, flags, capsys):
    assert main(["summary", str(unflagged), *flags]) == 0
    first, second = capsys.readouterr().out.split("\n\n")[:2]
    assert "resets that no flag marks" in first
    assert "--repair unmarked-reset" in first
    assert ("12 episodes" in " ".join(first.split()), "11 episodes" in second) == (True, True)
    main(["summary", str(unflagged), "--json", *flags])
    summary = json.loads(capsys.readouterr().out)
    assert next(iter(summary)) == "contradiction"
    assert (summary["n_episodes"], summary["contradiction"]["after_repair"]["n_episodes"]) == (11, 12)
    main(["summary", str(unflagged), "--json", "--repair", "unmarked-reset", *flags])
    assert json.loads(capsys.readouterr().out)["contradiction"] is None


def test_the_report_and_the_overview_say_so_too(unflagged):
    page = report_html(inspector.load(unflagged))
    assert page.index("in 12 episodes") < page.index("11 episodes of")
    at = open_page("overview", unflagged)
    assert "in 12 episodes" in at.error[0].value
    next(button for button in at.button if button.label == "Repair").click().run()
    assert not at.error
    assert "**12 episodes**" in texts(at)
