"""TF-Agents: TFRecords with one Trajectory step a record, and a `.spec` file beside each."""

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.readers import folder_around
from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import Column
from inspector.core.errors import MappingError
from inspector.core.indices import Array
from inspector.core.progress import track
from inspector.formats.tables import Steps, columns_of
from inspector.loader.errors import last_row_question
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "tf-agents"

_FIRST, _LAST = 0, 2  # of StepType


def matches(tree: Tree) -> bool:
    if isinstance(tree, Folder):
        return any(tree.is_file(f"{name}.spec") for name in tree)
    return hasattr(tree, "index") and {"step_type", "next_step_type", "observation", "action"} <= tree.keys()


def layout(tree: Tree, options: Options) -> list[Layout]:
    if isinstance(tree, Folder):
        names = [name for name in tree if tree.is_file(f"{name}.spec")]
        return [_layout(_steps(tree[name], tree, name), options) for name in track(names, "Indexing files")]
    return [_layout(_steps(tree, folder_around(tree), tree.location.name if tree.location else ""), options)]


def _steps(examples: object, folder: Folder | None, name: str) -> Steps:
    from inspector.containers.tfrecord.examples import Examples, read_spec
    from inspector.containers.tfrecord.tensors import Tensor

    if not isinstance(examples, Examples) or "step_type" not in examples:
        raise MappingError(f"{name} holds no TF-Agents trajectories. Open a file that does.")
    tensors = dict.fromkeys(("step_type", "next_step_type"), Tensor((), "int32", "bytes"))
    if folder is not None and folder.is_file(f"{name}.spec"):
        tensors = read_spec(folder.file(f"{name}.spec"), examples.index)
    return columns_of(Examples(examples.index, tensors))


def _layout(steps: Steps, options: Options) -> Layout:
    step_type, rewards, discount = (_numbers(steps, name) for name in ("step_type", "reward", "discount"))
    last, notes = step_type == _LAST, []
    if options.last_step_is_transition is None:
        # The policy acts on the final observation too, so only a reward there is out of the ordinary.
        if rewards[last].any():
            raise last_row_question("TF-Agents", "a reward")
        text = "Each episode's last row is taken as its final observation, as TF-Agents writes it."
        notes.append(Assumption(text, {"last_step_is_transition": True}))
    # A discount of 0 on the way to the last row is a termination.
    terminated = last & ((np.roll(discount, 1) == 0) & ~np.roll(last, 1) | (discount == 0))
    flags = {"first": step_type == _FIRST, "done": last}
    if terminated.any() or not options.last_step_is_transition:
        flags["terminated"] = terminated
    table = raw_table(steps | {f"is_{role}": flag for role, flag in flags.items()})
    fields = {role: role for role in ("observation", "action", "reward")} | {role: f"is_{role}" for role in flags}
    ignored = dict.fromkeys(["step_type", "next_step_type"])
    return Layout(table, fields, closing_rows="last", flags_cut=True, ignored=ignored, assumptions=notes)


def _numbers(steps: Steps, name: str) -> Array:
    column = steps.get(name)
    if not isinstance(column, Column) or not column.is_numeric or column.row_shape not in ((), (1,)):
        raise MappingError(f"Its {name} is not one number a record. Write one step of one environment to each.")
    return column[:].ravel()
