import re
from pathlib import Path

import pytest

import inspector
from inspector.analysis.selection_options import SELECTION_OPTIONS, selection_flags
from inspector.cli.commands import COMMANDS, app
from inspector.cli.request import Request
from inspector.loader.flags import load_flags
from inspector.loader.options import OPTIONS

DOCS = Path(__file__).parents[2] / "docs"
ALL_COMMANDS = {"": app.command, **COMMANDS}


def parsed(*arguments):
    return Request.of(COMMANDS["summary"].make_context("summary", ["x.npz", *arguments]).params)


def test_every_flag_is_documented_and_every_documented_flag_exists():
    text = (DOCS / "command-line.md").read_text() + (DOCS / "selecting.md").read_text()
    documented = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) - {"--help"}
    parameters = [parameter for command in ALL_COMMANDS.values() for parameter in command.params]
    flags = {flag for parameter in parameters for flag in parameter.opts if flag.startswith("--")}
    assert flags - documented == set()
    assert documented - flags - {flag for parameter in parameters for flag in parameter.secondary_opts} == set()


@pytest.mark.parametrize("name", ALL_COMMANDS)
def test_every_command_takes_each_load_option_and_no_flag_twice(run, name):
    names = [parameter.name for parameter in ALL_COMMANDS[name].params]
    assert {spec.name for spec in OPTIONS} <= set(names)
    assert len(set(names)) == len(names)
    assert "--max-episode-steps" in run(*name.split(), "--help").out


def test_load_options_survive_the_way_through_flags():
    options = {
        "fields": {"observation": ["a,b", "pos (x,y)", "[0:2]"], "reward": "r=1", "episode": []},
        "axes": "step,env",
        "write_position": 0,
        "action_range": (-1.0, [1.0, 2.5]),
        "unscale_actions": True,
        "last_step_is_transition": False,
        "stored_late": [],
        "delimiter": "\t",
        "decimal": ",",
    }
    assert parsed(*load_flags(options)).load_options == options


def test_several_fields_may_be_listed_or_repeated():
    listed, repeated = parsed("--field", "action=a,b (x,y)"), parsed("--field", "action=a", "--field", "Action=b (x,y)")
    assert listed.load_options == repeated.load_options == {"fields": {"action": ["a", "b (x,y)"]}}


def test_selection_options_survive_the_way_through_flags():
    examples = {int: 3, float: -1e-05, bool: False, str: "1-2,5"}
    options = {}
    for option in SELECTION_OPTIONS:
        value = option.choices[-1] if option.choices else examples[option.kind]
        options[option.name] = [value, value] if option.many else value
    assert parsed(*selection_flags(options)).selection == options
    assert parsed() == Request(("x.npz",))


def test_without_a_command_the_app_is_served(run, small, monkeypatch):
    calls = []
    monkeypatch.setattr("inspector.ui.launch.serve", lambda *given, **settings: calls.append((given, settings)))
    run()
    run(small, "--port", 9000, "--no-browser", "--root", ".", "--field", "reward=r")
    assert calls == [
        (((), {}), {"port": None, "host": "127.0.0.1", "root": None, "browser": True}),
        (((small,), {"fields": {"reward": "r"}}), {"port": 9000, "host": "127.0.0.1", "root": ".", "browser": False}),
    ]


def test_version(run):
    assert run("--version").out == f"rl-inspect {inspector.__version__}\n"
