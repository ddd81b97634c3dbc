"""RLlib's offline data: JSON batches, and Parquet with a step or a piece of an episode in each row."""

import re
from typing import Any

import numpy as np

from inspector.containers.folders import Folder
from inspector.containers.tree import Tree
from inspector.core.column import ArrayColumn, Column
from inspector.core.display import count
from inspector.core.errors import InspectorError, MappingError
from inspector.core.progress import track
from inspector.formats.rllib.batches import NEEDED, batch_steps, holds_batches
from inspector.formats.rllib.episodes import episode_steps, holds_episodes
from inspector.formats.tables import Steps, count_rows, files_ending, join_shards
from inspector.loader.build.timeline import ranks
from inspector.loader.layout import Layout
from inspector.loader.options import Options
from inspector.loader.raw_table import raw_table

NAME = "rllib"
USES = ("key",)  # the policy

_SUFFIXES = (".json", ".jsonl", ".json.gz", ".parquet")
_RUN = re.compile(r"(.*run-\d+)-\d+(?=/)")  # the folder of one worker's one write
_AGENT_COLUMNS = ("agent_index", "agent_id")


def matches(tree: Tree) -> bool:
    if not isinstance(tree, Folder):
        return _is_rllib(tree)
    try:
        return any(_is_rllib(tree.node(path)) for path in _first_file(tree))
    except InspectorError:
        return False


def layout(tree: Tree, options: Options) -> Layout:
    """Read a file, or a whole folder as one table, because episodes cross its files."""
    notes: list[str] = []
    tables: dict[str, Any] = {tree.location.name if tree.location else "The file": tree}
    if isinstance(tree, Folder):
        files = [(path, file) for path, file in files_ending(tree, _SUFFIXES) if file.size]
        tables = {file.name: tree.node(path) for path, file in track(files, "Indexing files")}
        notes += [note for table in tables.values() for note in getattr(table, "attrs", {}).get("assumptions", ())]
        if others := [name for name, table in tables.items() if not _is_rllib(table)]:
            notes.append(f"Files that hold no RLlib steps were left out: {len(others):,}, such as {others[0]}.")
    shards = {name: _steps(table, options.key, name) for name, table in tables.items() if _is_rllib(table)}
    if options.key is not None and not any(map(count_rows, shards.values())):
        raise MappingError(f"`key` is {options.key!r}, but no policy of that name has steps here. Leave `key` out.")
    table = raw_table(steps := join_shards(_without_repeats(shards, notes), NEEDED))
    names = {"observation": "obs", "action": "actions", "reward": "rewards", "next_observation": "new_obs"}
    fields = table.present(
        **names, episode="eps_id", step="t", terminated="terminateds", truncated="truncateds", done="dones"
    )
    fields = table.present(truncated="infos.TimeLimit.truncated") | fields
    if (episodes := _agent_episodes(steps)) is not None:
        table, fields["episode"] = raw_table(steps | {"agent_episode": episodes}), "agent_episode"
        notes.append("Several agents act in an episode, so each agent's steps are an episode of their own.")
    ignored = dict.fromkeys([*_unused(steps), "agent_episode"])
    return Layout(table, fields, row_order=_row_order(steps), ignored=ignored, assumptions=notes)


def _without_repeats(shards: dict[str, Steps], notes: list[str]) -> dict[str, Steps]:
    """Leave out a run whose steps are all in its worker's last run.

    Without `output_max_rows_per_file`, an env runner never empties its list, and writes all of it in each run.
    """
    runs = {name: found for name in shards if (found := _RUN.match(name))}
    keys: dict[str, dict[str, set[Any]]] = {}  # by worker and run; Ray Data may split a run over several files
    for name, run in runs.items():
        if count_rows(shards[name]) and {"eps_id", "t"} <= shards[name].keys():
            keys.setdefault(run[1], {}).setdefault(run[0], set()).update(_step_keys(shards[name]))
    repeated = {run for own in keys.values() for run in sorted(own)[:-1] if own[run] <= own[max(own)]}
    if repeated:
        notes.append(f"Left out, as the same worker's last run repeats all their steps: {count(len(repeated), 'run')}.")
    return {name: steps for name, steps in shards.items() if name not in runs or runs[name][0] not in repeated}


def _step_keys(steps: Any) -> list[tuple[Any, Any]]:
    return list(zip(steps["eps_id"][:].tolist(), steps["t"][:].tolist(), strict=False))


def _row_order(steps: Steps) -> str:
    """Sort by `t` only if an episode's rows are out of order, as Ray Data may write them."""
    ids, counter = steps.get("eps_id"), steps.get("t")
    if not (isinstance(ids, Column) and isinstance(counter, Column) and ids.shape == counter.shape == (len(ids),)):
        return "episode"
    order = np.argsort(codes := ranks(ids[:]), kind="stable")
    falls = (np.diff(counter[:][order]) < 0) & (np.diff(codes[order]) == 0)
    is_unique = len(np.unique(np.column_stack([codes, counter[:]]), axis=0)) == len(ids) if falls.any() else False
    return "step" if is_unique else "episode"


def _first_file(folder: Folder) -> list[str]:
    """Find one data file to recognise the folder by. Ray writes into the folder, or into a subfolder per run."""
    for name in list(folder)[:1]:
        if not folder.is_file(name) and name.startswith("run-"):
            return [f"{name}/{path}" for path in _first_file(folder.folder(name))]
    named = [name for name in folder if name.lower().endswith(_SUFFIXES) and folder.is_file(name)]
    return [name for name in named if name.startswith("output-")][:1] or named[:1]


def _is_rllib(tree: Any) -> bool:
    return isinstance(tree, Tree) and tree.kind in ("table", "json") and (holds_batches(tree) or holds_episodes(tree))


def _steps(table: Tree, policy: str | None, name: str) -> Steps:
    if policy is not None and "policy_batches" not in table:
        return {}
    return batch_steps(table, policy, name) if holds_batches(table) else episode_steps(table, name)


def _agent_episodes(steps: Steps) -> Column | None:
    """Number each pair of episode and agent. Return None if no episode has several agents."""
    ids, agents = steps.get("eps_id"), next((steps[name] for name in _AGENT_COLUMNS if name in steps), None)
    if not (isinstance(ids, Column) and isinstance(agents, Column) and ids.shape == agents.shape == (len(ids),)):
        return None
    names, agent = np.unique(agents[:], return_inverse=True)
    if len(names) == 1:
        return None
    distinct, episode = np.unique(ids[:], return_inverse=True)
    pairs = episode * len(names) + agent
    return ArrayColumn(pairs) if len(np.unique(pairs)) > len(distinct) else None


def _unused(steps: Steps) -> list[str]:
    """List the multi-agent columns that are null throughout, as they are with one agent."""
    columns = {name: steps.get(name) for name in ("agent_id", "module_id")}
    return [name for name, c in columns.items() if isinstance(c, Column) and c.is_numeric and np.isnan(c[:]).all()]
