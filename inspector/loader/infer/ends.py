"""The assumptions about why episodes ended, for inferred layouts and producers' layouts alike."""

import numpy as np

from inspector.core.assumption import Assumption
from inspector.core.dataset import Dataset
from inspector.loader.build.frame import role_name
from inspector.loader.build.steps import arrange
from inspector.loader.layout import Layout
from inspector.loader.options import Options


def end_assumptions(layout: Layout, ds: Dataset, options: Options) -> list[str]:
    """List what the end flags leave in doubt, such as a `done` that does not tell terminated from truncated."""
    steps, limit, notes = arrange(layout), layout.time_limit, list[str]()
    if limit is not None and (n_longer := np.count_nonzero(ds.lengths[ds.has_start] > limit)):
        text = (
            f"{n_longer:,} episodes have their end flag one row past `max_episode_steps`, and are not cut before it. "
            "That row is taken as a step. It may instead be a final observation, or a reset, which the checks detect."
        )
        notes.append(Assumption(text, {"last_step_is_transition": False}))
    if layout.ends is not None or (limit is not None and set(steps.flags) != {"terminated"}):
        return notes
    longest = {"max_episode_steps": int(ds.lengths.max())}
    if set(steps.flags) == {"done"}:
        name = role_name(layout, "done" if "done" in layout.fields else "not_done")
        name = name[0].upper() + name[1:] if name.startswith("field ") else name
        if steps.flags["done"].any():
            unmarked = "" if "done" in layout.fields else ", and a time limit that it does not mark ends no episode"
            text = f"{name} does not say why an episode ended, so those ends are unknown{unmarked}. Give "
            notes.append(Assumption(text + "`max_episode_steps` to tell time limits from terminations.", longest, True))
        elif not steps.is_delimited:
            text = f"{name} marks no end at all. If episodes stop at a time limit, give `max_episode_steps`."
            notes.append(Assumption(text, longest, True))
    elif set(steps.flags) == {"terminated"} and layout.unflagged_end is None and "terminated" not in options.fields:
        text = (
            f"Each end marked by {role_name(layout, 'terminated')} is taken to mean terminated, as there is no flag "
            "for truncation. Many writers set it at the time limit too."
        )
        unmarked = "" if limit else " If time limits are unmarked, give `max_episode_steps`."
        notes.append(Assumption(text + unmarked, {"fields": {"done": layout.fields["terminated"], "terminated": None}}))
    elif not steps.flags and not steps.is_delimited and layout.unflagged_end is None:
        text = (
            "Nothing marks where episodes end, so none is taken to have ended. "
            "Name a flag or an episode id in `fields`, or give `max_episode_steps`."
        )
        notes.append(Assumption(text, longest, True))
    return notes
