"""Compare a LeRobot folder's statistics and its table of episodes with its rows. LeRobot itself trusts both."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from inspector.containers.tables import read_json, read_table
from inspector.core.column import Column
from inspector.core.display import count, listed
from inspector.core.errors import InspectorError
from inspector.core.indices import Array
from inspector.core.metadata import Audit

if TYPE_CHECKING:
    from inspector.formats.lerobot.meta import Meta

TOLERANCE = 0.01  # of a dimension's range; rounding stays below it, and normalisation does not notice it
_MALFORMED = (InspectorError, KeyError, TypeError, ValueError, AttributeError)  # then there is nothing to compare


def audit(meta: "Meta", columns: Mapping[str, Column]) -> Audit:
    """Read the folder's data again. `columns` are its numeric features other than images, of all data files."""
    problems, partial = list[str](), False
    with suppress(*_MALFORMED):
        declared = _declared_episodes(meta)
        partial = not all(map(meta.folder.has, set(declared["file"])))
        problems += _episode_problems(meta, declared)
    with suppress(*_MALFORMED):
        statistics = {} if partial else _declared_statistics(meta)
        stale = {name: _stale(statistics[name], columns[name]) for name in statistics if name in columns}
        if names := [name for name, problem in stale.items() if problem]:
            problems.append(f"Its statistics of {listed(names)} describe other rows: {names[0]} {stale[names[0]]}.")
    return Audit(problems, partial)


def _declared_episodes(meta: "Meta") -> dict[str, Array]:
    names = ["episode_index", "length", "data/chunk_index", "data/file_index", "dataset_from_index", "dataset_to_index"]
    if table := meta.episodes(names):  # version 3
        numbers, lengths, chunks, files, starts, stops = table
        paths = [meta.path("data_path", chunk_index=c, file_index=f) for c, f in zip(chunks, files, strict=True)]
        rows = {"first row": starts, "last row": stops - 1}
    else:
        lines: Any = read_table(meta.folder.file("meta/episodes.jsonl"))
        numbers, lengths, rows, size = lines["episode_index"][:], lines["length"][:], {}, meta.positive("chunks_size")
        paths = [meta.path("data_path", episode_chunk=n // (size or 1000), episode_index=n) for n in numbers]
    return {"number": numbers, "length": lengths, "file": np.array(paths, object), **rows}


def _episode_problems(meta: "Meta", declared: dict[str, Array]) -> Iterator[str]:
    """Look for each episode in the file that it is listed in, as LeRobot does."""
    wrong: dict[str, list[str]] = {}
    for path in filter(meta.folder.has, dict.fromkeys(declared["file"])):
        table: Any = read_table(meta.folder.file(path))
        numbers, firsts, lengths = np.unique(table["episode_index"][:], return_index=True, return_counts=True)
        index = table["index"][:].ravel()
        found = {"length": lengths, "first row": index[firsts], "last row": index[firsts + lengths - 1]}
        listed_here = np.flatnonzero(declared["file"] == path)
        at = np.minimum(numbers.searchsorted(declared["number"][listed_here]), len(numbers) - 1)
        present = numbers[at] == declared["number"][listed_here]
        differs = {key: present & (declared[key][listed_here] != found[key][at]) for key in found if key in declared}
        for key, mask in ({"data file": ~present} | differs).items():
            wrong.setdefault(key, []).extend(map(str, declared["number"][listed_here[mask]]))
    for key, episodes in wrong.items():
        if episodes:
            yield f"Its episode table has the wrong {key} for {count(len(episodes), 'episode')}: {listed(episodes)}."


def _declared_statistics(meta: "Meta") -> dict[str, Any]:
    if not meta.folder.has("meta/episodes_stats.jsonl"):
        return read_json(meta.folder.file("meta/stats.json"))
    # Version 2.1 has them by episode, and LeRobot joins those when it loads.
    lines: Any = read_table(meta.folder.file("meta/episodes_stats.jsonl"))
    joined = {}
    for name, one in lines["stats"].items():
        counts = one["count"][:].ravel()
        mean = np.average(one["mean"][:], axis=0, weights=counts)
        joined[name] = {"min": one["min"][:].min(0), "max": one["max"][:].max(0), "mean": mean, "count": counts.sum()}
    return joined


def _stale(declared: Mapping[str, Any], column: Column) -> str | None:
    """Describe the first declared statistic that the rows contradict."""
    chunks = (chunk.reshape(len(chunk), -1).astype(np.float64) for _, chunk in column.chunks())
    lows, highs, sums = np.stack([[chunk.min(0), chunk.max(0), chunk.sum(0)] for chunk in chunks], axis=1)
    found = {
        "count": np.array([len(column)]),
        "min": lows.min(0),
        "max": highs.max(0),
        "mean": sums.sum(0) / len(column),
    }
    slack = TOLERANCE * (found["max"] - found["min"]) + 1e-4 * (1 + abs(found["mean"]))
    for key, actual in found.items():
        stated = np.ravel(np.asarray(declared.get(key, actual), np.float64))
        if stated.shape == actual.shape and (off := abs(stated - actual) > (slack if key != "count" else 0)).any():
            return f"has the {key} {actual[off][0]:,.6g}, and {stated[off][0]:,.6g} is declared"
    return None
