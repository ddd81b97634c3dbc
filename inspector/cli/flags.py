"""The flags that commands share, built from the library's own lists of options."""

from collections.abc import Sequence
from typing import Any

import click

from inspector.analysis import transform_options
from inspector.analysis.selection_options import SELECTION_OPTIONS, SelectionOption
from inspector.cli import values
from inspector.exports import catalog
from inspector.loader import options as load_options
from inspector.loader.flags import load_flag


class Command(click.Command):
    """A command whose help lists its own flags first, then each group of shared ones."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class _InSection(click.Option):
    """A flag that the help lists under a section's title."""

    def __init__(self, section: str, names: Sequence[str], **settings: Any) -> None:
        super().__init__(names, **settings)
        self.section = section


def one_of(choices: Sequence[str], help_text: str, metavar: str = "NAME") -> dict[str, Any]:
    """Make the settings of a flag with fixed choices. They are listed in the help text, where they can wrap."""
    text = f"{help_text} One of: {' | '.join(choices)}"
    return {"type": click.Choice(choices, case_sensitive=False), "metavar": metavar, "help": text}


def _switch(flag: str) -> str:
    return f"{flag}/--no-{flag[2:]}"


def _load_option(spec: load_options.OptionSpec) -> click.Option:
    flag = load_flag(spec.name)
    roles = f"{spec.help.partition('.')[0]}; ROLE= leaves it unused. May be repeated. Roles: {', '.join(spec.choices)}."
    by_kind: dict[str, dict[str, Any]] = {
        "text": {},
        "integer": {"type": int, "metavar": "N"},
        "flag": {"default": None},
        "choice": one_of(spec.choices, spec.help, "TEXT"),
        "choices": one_of([*spec.choices, "none"], spec.help, "ROLE") | {"multiple": True, "callback": values.choices},
        "fields": {"multiple": True, "callback": values.fields, "metavar": "ROLE=NAME", "help": roles},
        "range": {"nargs": 2, "callback": values.bounds, "metavar": "LOW HIGH"},
    }
    names = [spec.name, _switch(flag) if spec.kind == "flag" else flag]
    return _InSection("How to read the sources", names, **({"help": spec.help} | by_kind[spec.kind]))


def _transform_option(name: str, metavar: str, help_text: str) -> click.Option:
    def parse(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> Any:
        return transform_options.parse_option(name, texts)

    section, names = "How to transform, before selecting", [name, transform_options.FLAGS[name]]
    return _InSection(section, names, multiple=True, callback=parse, metavar=metavar, help=help_text)


def _selection_option(option: SelectionOption) -> click.Option:
    section = "Which episodes to keep, applied in this order"
    if option.kind is bool:
        return _InSection(section, ["--complete/--incomplete"], default=None, help=option.help)
    help_text = option.help + ("" if option.default is None else f" By default {option.default:g}.")
    settings = {"type": option.kind, "metavar": option.metavar, "help": help_text}
    if option.choices:
        settings = one_of(option.choices, help_text)
    return _InSection(section, [option.flag], multiple=option.many, **settings)


def _table_option(name: str, option: catalog.Option) -> click.Option:
    section, flag = "Options of the table or the format", "--" + name.replace("_", "-")
    if option.type is bool:
        return _InSection(section, [_switch(flag)], default=None, help=option.help)
    if option.choices and option.type is str:
        return _InSection(section, [flag], **one_of(option.choices, option.help))
    if option.type is dict:
        return _InSection(section, [flag], callback=values.mapping, metavar="JSON", help=option.help)
    if option.type is list:
        return _InSection(section, [flag], multiple=True, callback=values.several, metavar="NAME", help=option.help)
    if option.nargs == 2 and option.type is int:
        return _InSection(section, [flag], nargs=2, type=int, metavar="LOW HIGH", help=option.help)
    if option.nargs == 2:
        return _InSection(section, [flag], nargs=2, callback=values.open_bounds, metavar="LOW HIGH", help=option.help)
    metavar = {int: "N", float: "X"}.get(option.type, "NAME")
    return _InSection(section, [flag], type=option.type, metavar=metavar, help=option.help)


SOURCES = click.Argument(["sources"], nargs=-1, required=True, metavar="SOURCE...")
LOADING = [_load_option(spec) for spec in load_options.OPTIONS]
REPAIRING = _InSection(
    "What to repair, before transforming and selecting",
    ["repairs", "--repair"],
    multiple=True,
    metavar="ID",
    help="Apply the repair of this finding. May be repeated. The sources are never changed.",
)
TRANSFORMING = [
    _transform_option("reward_weights", "NAME=X", "Replace the reward by a weighted sum of fields. May be repeated."),
    _transform_option("reward_scale", "X", "Multiply each reward by this."),
    _transform_option("reward_shift", "X", "Then add this to each reward."),
    _transform_option("drop", "NAME", "Leave out this field, group or pattern, such as a camera. May be repeated."),
    _transform_option("rename", "OLD=NEW", "Rename a field. May be repeated."),
]
DATASET = [SOURCES, *LOADING, REPAIRING, *TRANSFORMING, *map(_selection_option, SELECTION_OPTIONS)]
SHARDING = [
    _InSection("Many shards", ["--jobs"], type=click.IntRange(min=1), metavar="N", help="Work in this many processes."),
    _InSection("Many shards", ["--scheduler"], metavar="ADDRESS", help="Work on the Dask cluster at this address."),
]
TABULATING = [_table_option(name, option) for name, option in catalog.OPTIONS.items()]

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
gamma_option = click.option("--gamma", type=float, default=1.0, metavar="X", help="The discount. By default 1.")
output_option = click.option("-o", "--output", required=True, metavar="OUT", help="The file to write.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")

# Maps each `option` in the library's messages to its flag.
FLAGS = {
    **{str(parameter.name): parameter.opts[0] for parameter in [*DATASET[1:], *SHARDING, *TABULATING]},
    **{
        name: f"--{name}"
        for name in ("by", "gamma", "host", "ignore", "overwrite", "port", "repair", "root", "table", "to")
    },
    "verify": "--no-verify",
}
