"""robomimic, and LIBERO and RoboCasa after it: a group `data/demo_K` per episode, and splits under `mask`."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inspector.containers.folders import natural_key
from inspector.containers.tree import Lazy, Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import MappingError, require_choice
from inspector.core.metadata import Metadata
from inspector.loader.layout import Field, Layout
from inspector.loader.nodes import Children
from inspector.loader.options import Options
from inspector.loader.raw_table import items_table

NAME = "robomimic"
USES = ("key",)


def matches(tree: Tree) -> bool:
    return "data" in tree and isinstance(data := tree["data"], Tree) and any(name.startswith("demo_") for name in data)


def layout(tree: Tree, options: Options) -> Layout:
    data = tree["data"]
    names = sorted((name for name in data if name.startswith("demo_")), key=natural_key)
    splits = tree["mask"] if isinstance(tree.get("mask"), Tree) else {}
    notes, total = list[str](), data.attrs.get("total")
    if options.key not in (None, "data"):
        names, total = _split(splits, options.key, names), None
    elif splits:
        text = f"All demonstrations are read. To read one split, set `key` to one of: {', '.join(splits)}."
        notes.append(Assumption(text, {"key": next(iter(splits))}))
    demos = _Demos(data, names)
    table = items_table(demos, names)
    # `dones` may mark every successful step, so it neither cuts an episode nor says why it ended.
    observed = "obs" if "obs" in demos[0] else "states"
    fields = table.present(observation=observed, action="actions", reward="rewards", next_observation="next_obs")
    if (parts := _parts(demos[0], "next_obs")) and parts != _parts(demos[0], "obs"):
        del fields["next_observation"]
        notes.append("next_obs and obs hold different parts, so next_obs is an extra and no final observation is read.")
    if "problem_info" in data.attrs and observed == "obs" and options.stored_late is None:
        text = (
            "LIBERO records each observation after the action beside it, and its trainers use the rows as they are, "
            "so they are kept. To pair each observation with the next action, say that both are `stored_late`."
        )
        notes.append(Assumption(text, {"stored_late": ["action", "reward"]}))
    labels = (
        {"demo": names}
        if options.key not in (None, "data")
        else {"split": _split_names(splits, names)}
        if splits
        else {}
    )
    table = replace(
        table,
        fields={name: Field(ArrayColumn(np.array(own, object)), (name,)) for name, own in labels.items()}
        | dict(table.fields),
    )
    settings = _document(data, "env_args").get("env_kwargs")
    fps = settings.get("control_freq") if isinstance(settings, dict) else None
    metadata = Metadata(
        total_steps=total if isinstance(total, int) else None, fps=fps if isinstance(fps, int | float) else None
    )
    scenes = {"model_file": "It describes the simulator's scene."} if "model_file" in data[names[0]].attrs else {}
    return Layout(table, fields, ignored=scenes, metadata=metadata, assumptions=notes)


class _Demos(Children):
    def __getitem__(self, number: Any) -> Any:
        demo = super().__getitem__(number)
        if not isinstance(demo, Tree):
            raise MappingError(f"data/{self.names[number]} is no group of arrays. Remove it, or save the file again.")
        text = _document(demo, "ep_meta").get("lang") or _document(self.tree, "problem_info").get(
            "language_instruction"
        )
        # A demonstration's model_file is the simulator's whole scene, often a megabyte of XML.
        attrs = {name: demo.attrs[name] for name in demo.attrs if name not in ("model_file", "num_samples")}
        children = {name: Lazy(partial(demo.__getitem__, name)) for name in demo}
        return Tree(children, demo.kind, attrs | ({"language_instruction": text} if isinstance(text, str) else {}))


def _split_names(splits: Any, names: list[str]) -> list[str]:
    """Name the splits that list each demonstration."""
    listed = {split: set(splits[split][:]) for split in splits if isinstance(splits[split], Column)}
    main = {split: listed[split] for split in ("train", "valid") if split in listed} or listed
    return [", ".join(split for split in main if name in main[split]) for name in names]


def _parts(demo: Any, name: str) -> set[str]:
    return set(demo[name]) if isinstance(demo.get(name), Tree) else set()


def _split(splits: Any, key: Any, names: list[str]) -> list[str]:
    key = key.removeprefix("mask/")
    require_choice("key", key, [*splits, "data"])
    listed = set(splits[key][:])
    if not listed or not listed <= set(names):
        raise MappingError(f"The split {key} is empty, or lists demonstrations that are not there. Leave `key` out.")
    return [name for name in names if name in listed]


def _document(group: Any, name: str) -> dict[str, Any]:
    """Parse an attribute that holds a JSON object. These are optional, so any other content gives an empty dict."""
    try:
        found = json.loads(group.attrs.get(name, "{}"))
    except (TypeError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
