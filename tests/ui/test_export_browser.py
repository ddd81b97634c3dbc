import warnings

import inspector
from inspector.cli import main
from inspector.cli.open_request import with_flags
from inspector.ui.settings import SAMPLE_FOLDER
from tests.exports.helpers import assert_same_episodes, cut_off_and_unlike_sources


def shown(app, title):
    box = app.page.get_by_test_id("stMain").get_by_test_id("stAlert").filter(has_text=title)
    return box.get_by_role("listitem").all_inner_texts()


def test_the_page_the_command_and_python_list_the_same_notes(app, tmp_path, capsys):
    sources = cut_off_and_unlike_sources(tmp_path)
    with warnings.catch_warnings(action="ignore"):
        result = inspector.export(inspector.load(sources), tmp_path / "python.h5", format="d3rlpy")
    for words in ("is cut short", "only_here", "d3rlpy never trains"):
        assert words in " ".join(result.losses)
    assert result.warnings[0].startswith("Action ranges disagree")

    assert main(["convert", *sources, "-o", str(tmp_path / "command.h5"), "--to", "d3rlpy"]) == 0
    printed = capsys.readouterr().err.splitlines()
    app.open("export", source=sources, to="d3rlpy")
    for notes, label, title in [
        (result.losses, "not kept: ", "Not kept"),
        (result.warnings, "warning: ", "Before you train on it"),
    ]:
        assert [line.removeprefix(label) for line in printed if line.startswith(label)] == list(map(with_flags, notes))
        assert len(shown(app, title)) == len(notes)
        for item, note in zip(shown(app, title), notes, strict=True):
            assert item.startswith(note.partition("`")[0])  # the page names a control where Python names an option

    app.choose("Format", "Parquet")
    app.expect_text("It will not hold everything")
    assert [note for note in result.losses if note in shown(app, "Not kept")] == list(result.losses[:2])
    assert not app.page.get_by_text("Nothing is lost").count()


def test_a_closing_row_is_one_choice_away(app):
    app.open("export", source="sample:pendulum.hdf5", to="d3rlpy")
    app.expect_text("d3rlpy never trains on the last step")
    app.choose("Closing row", "write")
    app.expect_text("gets a closing row")
    assert not app.page.get_by_text("d3rlpy never trains").count()
    source = inspector.load(SAMPLE_FOLDER / "pendulum.hdf5")
    assert_same_episodes(inspector.load(app.download("Download")), source, ("observations", "final_observation"))
