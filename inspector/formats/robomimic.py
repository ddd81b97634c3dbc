"""robomimic, and LIBERO and RoboCasa after it: a group `data/demo_K` per episode, and splits under `mask`."""

import json
from collections import ChainMap
from typing import Any

from inspector.containers.folders import natural_key
from inspector.containers.tree import Tree
from inspector.core.errors import MappingError, require_choice
from inspector.core.evidence import Metadata
from inspector.formats.gathering.episodes import Children
from inspector.formats.layout import Episodes, Layout
from inspector.loader.options import Options

NAME = "robomimic"
USES = ("key",)


def matches(tree: Tree) -> bool:
    return "data" in tree and isinstance(data := tree["data"], Tree) and any(name.startswith("demo_") for name in data)


def layout(tree: Tree, options: Options) -> Layout:
    data = tree["data"]
    names = sorted((name for name in data if name.startswith("demo_")), key=natural_key)
    splits = tree["mask"] if isinstance(tree.get("mask"), Tree) else {}
    notes, total = [], data.attrs.get("total")
    if options.key not in (None, "data"):
        names, total = _split(splits, options.key, names), None
    elif splits:
        notes.append(f"All demonstrations are read. To read one split, set `key` to one of: {', '.join(splits)}.")
    demos = _Demos(data, names)
    # `dones` may mark every successful step, so it neither cuts an episode nor says why it ended.
    fields = {"observation": "obs" if "obs" in demos[0] else "states", "done": None}
    if (parts := _parts(demos[0], "next_obs")) and parts != _parts(demos[0], "obs"):
        fields["next_observation"] = None
        notes.append("next_obs and obs hold different parts, so next_obs is an extra and no final observation is read.")
    settings = _document(data, "env_args").get("env_kwargs")
    fps = settings.get("control_freq") if isinstance(settings, dict) else None
    metadata = Metadata(
        total_steps=total if isinstance(total, int) else None, fps=fps if isinstance(fps, int | float) else None
    )
    return Layout(Episodes(demos, names), fields, flags_cut=False, metadata=metadata, assumptions=notes)


class _Demos(Children):
    def __getitem__(self, number: Any) -> Any:
        demo = super().__getitem__(number)
        if not isinstance(demo, Tree):
            raise MappingError(f"data/{self.names[number]} is no group of arrays. Remove it, or save the file again.")
        text = _document(demo, "ep_meta").get("lang") or _document(self.tree, "problem_info").get(
            "language_instruction"
        )
        return ChainMap({"language_instruction": text}, demo) if isinstance(text, str) else demo  # type: ignore[arg-type]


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
    """An attribute that holds JSON. Nothing that is needed depends on one, so any other content is passed over."""
    try:
        found = json.loads(group.attrs.get(name, "{}"))
    except (TypeError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
