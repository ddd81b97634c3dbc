"""The manual's examples run, its links lead somewhere, and it describes exactly the public names."""

import re
import shlex
from pathlib import Path

import pytest

import inspector
from inspector.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = ROOT / "docs" / "recipes.md"


def blocks(page, *languages):
    return re.findall(rf"^```(?:{'|'.join(languages)})\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    """Those that work on the samples and end by themselves."""
    lines = [line for block in blocks(page, "sh", "bash") for line in block.replace("\\\n", " ").splitlines()]
    runnable = [line for line in lines if re.match(r"rl-inspect [a-z-]+ sample_datasets/", line)]
    return [shlex.split(line, comments=True)[1:] for line in runnable]


def pages_with(examples):
    return pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def beside_the_samples(tmp_path, monkeypatch):
    (tmp_path / "sample_datasets").symlink_to(ROOT / "sample_datasets")
    monkeypatch.chdir(tmp_path)


@pages_with(lambda page: page != RECIPES and blocks(page, "python"))
@pytest.mark.filterwarnings("ignore::inspector.core.errors.InspectorWarning")
def test_the_python_examples_run(page, beside_the_samples):
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert names["inspector"] is inspector


@pytest.mark.parametrize("number", range(len(blocks(RECIPES, "python"))))
def test_each_recipe_runs_by_itself(number, beside_the_samples):
    exec(blocks(RECIPES, "python")[number], {})


def test_the_collate_recipe_catches_the_mistake_that_it_names(beside_the_samples):
    with pytest.raises(AssertionError, match="padding-not-masked"):
        exec(blocks(RECIPES, "python")[0].replace(" < ", " <= "), {})


@pages_with(commands)
def test_the_commands_run(page, beside_the_samples):
    for arguments in commands(page):
        finds_errors = arguments[0].startswith("check") and "broken" in arguments[1] and "--repair" not in arguments
        assert main(arguments) == finds_errors, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text("utf-8")))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_public_names_are_those_of_the_python_page():
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    callables = set(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE))
    classes = set(re.findall(r"`([A-Z][a-z]\w+)`", page)) - {"None"}
    assert callables | classes == set(inspector.__all__)
    assert all(hasattr(inspector, name) for name in inspector.__all__)
