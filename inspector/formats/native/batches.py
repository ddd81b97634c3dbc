"""Our exports of tables other than the steps. Plain padded episodes reopen, and the other tables are refused."""

from dataclasses import replace
from typing import Any

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn
from inspector.formats.native.steps import NAME as NAME
from inspector.formats.native.steps import manifest_of
from inspector.loader.errors import UnmappedError
from inspector.loader.layout import Field, Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

_LIBRARIES = ("d4rl", "d3rlpy", "minari", "decision-transformer", "mushroom")
_MASKS = {None: "mask", "default": "mask", "torch": "key_padding_mask", "trax": "reward_mask"}
# Export options that neither drop steps nor change their values.
_LOSSLESS = {
    "padded": {"preset", "side", "value", "boundary", "mask_true", "mask_dtype", "dtype", "extras"},
    "transitions": {"preset", "gamma", "n_steps", "dtype", "extras"},
}


def matches(tree: Tree) -> bool:
    manifest = manifest_of(tree) or {}
    contents, options = str(manifest.get("contents")), manifest.get("options")
    if not isinstance(options, dict) or contents in ("steps", *_LIBRARIES) or contents.startswith("reagent"):
        return False
    # One-step transitions are ordinary steps under ordinary names.
    return not (contents == "transitions" and options.get("n_steps", 1) == 1 and options.keys() <= _LOSSLESS[contents])


def layout(tree: Tree, options: Options) -> Layout:
    manifest: Any = manifest_of(tree)
    contents, saved_with = manifest["contents"], manifest["options"]
    table, preset = raw_table(tree), saved_with.get("preset")
    is_lossless = contents == "padded" and saved_with.keys() <= _LOSSLESS[contents] and str(preset) in map(str, _MASKS)
    if not is_lossless or len(table.present(observation="observations", mask=_MASKS[preset])) < 2:
        settings = ", ".join(f"{name}={value}" for name, value in saved_with.items())
        raise UnmappedError(
            f"It is rl-inspect's own {contents} table{f' ({settings})' * bool(settings)}, from which the episodes and "
            "their returns cannot be recovered. Open the source, or an export of the steps table. To see its rows as "
            "they are, set `format` to generic.",
            [("Its rows as they are, which are not the source's episodes", {"format": "generic"})],
        )
    on_padding = saved_with.get("mask_true", "padding" if preset == "torch" else "real") == "padding"
    fields = table.present(observation="observations", action="actions", reward="rewards")
    fields["mask"] = _MASKS[preset] + "==0" * on_padding
    padded = Layout(table, fields, "episode,step", ignored=dict.fromkeys(["lengths", "pad_lengths"]))
    return _split_off_final_observations(padded, options) if preset == "trax" else padded


def _split_off_final_observations(padded: Layout, options: Options) -> Layout:
    """Move the observation after each last step out of Trax's (B, T + 1) observations.

    It becomes an extra, because it is only padding where the source had no final observation.
    """
    real, fields = padded.table.fields["reward_mask"].column[:] != 0, dict(padded.table.fields)
    after_last = real.shape[1] - real[:, ::-1].argmax(axis=1)
    for name, field in padded.table.fields.items():
        if field.path[0].partition(".")[0] == "observations":
            rows, final = field.column[:], "final_observation" + name.removeprefix("observations")
            fields[name] = field.holding(ArrayColumn(rows[:, :-1]))
            fields[final] = Field(ArrayColumn(rows[np.arange(len(rows)), after_last]), (final,))
    text = (
        "The observation after each last step is kept as the extra final_observation, because the table does not say "
        "whether it is a real observation or padding."
    )
    notes = [Assumption(text, {"fields": {"final_observation": "final_observation"}})]
    table = replace(padded.table, fields=fields)
    return replace(padded, table=table, assumptions=notes * ("final_observation" not in options.fields))
