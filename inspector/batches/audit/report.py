"""What `check_batch` returns. It is plain data, so it can be cached, pickled and written as JSON."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from inspector.checks.findings import Severity
from inspector.core.display import count, listed
from inspector.core.indices import Array, Indices, Mask, offsets_of

_JSON_PLACES = 1000
# Check id -> (title, the default reason why it was not checked).
CHECKS = {
    "not-in-dataset": ("Cells are not in this dataset", "no key could be located"),
    "crosses-episodes": ("A row runs into another episode", "the batch has no time axis"),
    "steps-out-of-order": ("Steps are out of order", "the batch has no time axis"),
    "misaligned-field": ("A field holds other steps", "no second field would show a shift"),
    "wrong-returns-to-go": ("The returns-to-go are wrong", "no returns-to-go were traced"),
    "wrong-timesteps": ("The timesteps are wrong", "no timesteps were traced"),
    "wrong-done-flag": ("A done flag is wrong", "no done flag was traced"),
    "wrong-next-observation": ("A next observation is wrong", "no next observation was traced"),
    "wrong-n-step-reward": ("A reward sum is wrong", "no reward is a sum over several steps"),
    "inverted-mask": ("A mask is inverted", "no mask has a name that says its polarity"),
    "padding-not-masked": ("Padding counts as real", "no padding was seen"),
    "steps-masked": ("A mask hides real steps", "no mask was traced"),
    "not-causal": ("Attention sees the future", "there is no mask of shape [B, T, T]"),
    "shape-mismatch": ("The axes do not fit", "no two keys could be compared"),
    "non-finite": ("A real cell is NaN or infinite", "no key could be read"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One fault of a batch.

    Attributes:
        id: The check that found it, such as "crosses-episodes".
        severity: "error", "warning" or "info".
        key: The key of the batch that has the fault.
        message: What is wrong and what to do, with the first place.
        places: An array of shape (N, 2) of (row, position) in that key.
    """

    id: str
    severity: Severity
    key: str
    message: str
    places: Indices
    traces: Mapping[str, "Trace"] = field(default_factory=dict)  # the report's, for `inspector.plot`

    @property
    def title(self) -> str:
        """The fault in a few words."""
        return CHECKS[self.id][0]

    def to_dict(self) -> dict[str, Any]:
        """Convert the finding to JSON types.

        Returns:
            A dict of its id, severity and texts, with `n_places` and the first 1,000 `places`.

        Example:
            >>> report = inspector.check_batch("sample_datasets/batches/broken.npz", ds)
            >>> report.findings[0].to_dict()["severity"]
            'error'
        """
        words = {"id": self.id, "severity": str(self.severity), "title": self.title, "key": self.key}
        places = {"n_places": len(self.places), "places": self.places[:_JSON_PLACES].tolist()}
        return {**words, "message": self.message, **places}

    def __repr__(self) -> str:
        return f"{self.severity} {self.id}: {self.message}"


class Trace(NamedTuple):
    """One key's values beside the dataset's. An image is reduced to its channel means and random projections."""

    role: str
    values: Array  # (B, T, F)
    expected: Array  # (B, T, F): the dataset's values on the key's scale, and NaN where it has none
    differs: Mask  # (B, T)
    steps: Indices  # (B, T, 2)


@dataclass(frozen=True, eq=False, repr=False)
class BatchReport:
    """What `check_batch` found, and what it could not verify. Print it to read all of that.

    Attributes:
        findings: The faults: errors first, then warnings, then info.
        checked: The ids that were tested, with or without a finding.
        skipped: Why each other id was not tested, and why each untraced key was not verified.
        description: What the pipeline does, in words.
        found: Whether the batch was found in the dataset. None if no dataset was given.
        shapes: The shape of every key.
    """

    findings: tuple[Finding, ...]
    checked: tuple[str, ...]
    skipped: Mapping[str, str]
    description: str
    found: bool | None
    shapes: Mapping[str, tuple[int, ...]]
    traces: Mapping[str, Trace]

    @property
    def ok(self) -> bool:
        """Whether there is no error, and the batch was found in the dataset if one was given."""
        return self.found is not False and not self.count(Severity.ERROR)

    @property
    def steps(self) -> dict[str, Indices]:
        """For each traced key, the (episode, step) behind each cell, and -1 on padding. Shape (B, T, 2)."""
        return {key: trace.steps for key, trace in self.traces.items() if self.found}

    @property
    def passed(self) -> tuple[str, ...]:
        """The ids that were tested and found nothing."""
        return tuple(name for name in self.checked if name not in {finding.id for finding in self.findings})

    @property
    def verdict(self) -> str:
        """One line, such as "1 error. 8 checks passed, 5 not checked, 1 key not verified: `noise`."."""
        if self.found is False:
            return "The batch was not found in this dataset, so nothing about its steps is verified."
        counts = {kind: self.count(kind) for kind in (Severity.ERROR, Severity.WARNING)}
        alarms = " and ".join(count(n, kind) for kind, n in counts.items() if n) or "No errors or warnings"
        keys = [_with_positions(f"`{key}`") for key in self.shapes if key in self.skipped]
        parts = [f"{count(len(self.passed), 'check')} passed", f"{len(CHECKS) - len(self.checked)} not checked"]
        parts += [f"{count(len(keys), 'key')} not verified: {listed(keys)}"] if keys else []
        return f"{alarms}{' without a dataset' * (self.found is None)}. {', '.join(parts)}."

    def count(self, severity: str) -> int:
        """Count the findings of one severity.

        Args:
            severity: "error", "warning" or "info".

        Returns:
            Their number.

        Example:
            >>> inspector.check_batch("sample_datasets/batches/broken.npz", ds).count("error")
            1
        """
        return sum(finding.severity == severity for finding in self.findings)

    def reasons(self) -> dict[str, list[str]]:
        """Group what was skipped by its reason: first the keys, in backticks, and then the checks."""
        groups: dict[str, list[str]] = {}
        for name in sorted(self.skipped, key=lambda name: name not in self.shapes):
            shown = _with_positions(f"`{name}`") if name in self.shapes else name
            groups.setdefault(self.skipped[name], []).append(shown)
        return groups

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to JSON types.

        Returns:
            A dict of `ok`, `found`, `verdict`, `description`, `findings`, `checked` and `skipped`.

        Example:
            >>> inspector.check_batch("sample_datasets/batches/broken.npz", ds).to_dict()["ok"]
            False
        """
        summary = {"ok": self.ok, "found": self.found, "verdict": self.verdict, "description": self.description}
        findings = [finding.to_dict() for finding in self.findings]
        return {**summary, "findings": findings, "checked": list(self.checked), "skipped": dict(self.skipped)}

    def __repr__(self) -> str:
        lines = [
            self.verdict,
            *map(repr, self.findings),
            self.description,
            f"Passed: {', '.join(self.passed) or 'none'}.",
        ]
        return "\n".join(
            [*lines, *(f"Not checked: {', '.join(names)} ({why})." for why, names in self.reasons().items())]
        )


@dataclass
class Notes:
    """What the checks of one batch have established so far."""

    n_rows: int = 0  # stays 0 if the batch is not found
    findings: list[Finding] = field(default_factory=list)
    checked: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)
    sentences: list[str] = field(default_factory=list)
    traces: dict[str, Trace] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # key -> the leaf of the dataset that it holds

    def merge(self, parts: list[str], key: str) -> None:
        """Merge the traces and findings of a key's parts under the key's own name."""
        roles, values, expected, differs, steps = zip(*map(self.traces.pop, parts), strict=True)
        self.traces[key] = Trace(roles[0], np.dstack(values), np.dstack(expected), np.any(differs, axis=0), steps[0])
        self.findings = [replace(one, key=key) if one.key in parts else one for one in self.findings]

    def add(self, name: str, key: str, message: str, cells: Mask | None = None, severity: Any = Severity.ERROR) -> None:
        self.checked.add(name)
        places = np.zeros((0, 2), np.int64) if cells is None else np.argwhere(cells)
        self.findings.append(Finding(name, Severity(severity), key, message, places))

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for finding in self.findings)


def report_of(parts: Sequence[Notes], found: bool | None, shapes: Mapping[str, tuple[int, ...]]) -> BatchReport:
    """Combine the notes of one or more batches into a report. Row numbers continue across batches."""
    firsts = offsets_of([notes.n_rows for notes in parts])
    keys = dict.fromkeys(key for notes in parts for key in notes.traces)
    traces = {key: _joined([notes.traces.get(key) for notes in parts], np.diff(firsts)) for key in keys}
    alike: dict[tuple[str, str, Severity], list[Finding]] = {}
    for notes, first in zip(parts, firsts, strict=False):
        for one in notes.findings:
            moved = replace(one, message=_with_positions(one.message), places=one.places + np.array([first, 0]))
            alike.setdefault((one.id, one.key, one.severity), []).append(moved)
    findings = [_located(group, traces, int(firsts[-1])) for group in alike.values()]
    checked = [name for name in CHECKS if any(name in notes.checked for notes in parts)]
    usual = {None: "there is no dataset to compare with", False: "the batch was not found"}.get(found)
    by_dataset = list(CHECKS)[: list(CHECKS).index("inverted-mask")] if found is None else CHECKS
    skipped = {name: usual if usual and name in by_dataset else why for name, (_, why) in CHECKS.items()}
    skipped |= {name: why for notes in parts for name, why in notes.skipped.items()}
    return BatchReport(
        tuple(sorted(findings, key=lambda finding: list(Severity).index(finding.severity))),
        tuple(checked),
        {_with_positions(name): _with_positions(why) for name, why in skipped.items() if name not in checked},
        _with_positions(" ".join(parts[0].sentences)),
        found,
        shapes,
        traces,
    )


def _with_positions(text: str) -> str:
    """Write the key `2` of a tuple as `batch[2]`, so that it does not read as a number."""
    return re.sub(r"(?<!\S)`(\d+)(?=[`.\[])", r"`batch[\1]", text)


def _located(alike: list[Finding], traces: Mapping[str, Trace], n_rows: int) -> Finding:
    finding, places = replace(alike[0], traces=traces), np.concatenate([one.places for one in alike])
    if not len(places):
        return finding
    row, position = places[0]
    steps = traces[finding.key].steps if finding.key in traces else np.zeros((0, 0))
    episode, step = steps[row, position] if row < len(steps) and position < steps.shape[1] else (-1, -1)
    where = f"row {row:,}, position {position:,}" + (f" (episode {episode:,}, step {step:,})" if episode >= 0 else "")
    n_faulty = len(np.unique(places[:, 0]))
    share = f"{n_faulty:,} of {count(n_rows, 'row')}" if n_rows else count(n_faulty, "row")
    message = f"{finding.message} In {share}, first at {where}."
    return replace(finding, message=message, places=places)


def _joined(traces: Sequence[Trace | None], sizes: Indices) -> Trace:
    present = [trace for trace in traces if trace is not None]
    if len(traces) == 1:
        return present[0]
    shape, parts = np.max([trace.values.shape for trace in present], axis=0), []
    for i, (fill, tail) in enumerate([(np.nan, shape[2:]), (np.nan, shape[2:]), (False, ()), (-1, (2,))], 1):
        whole = np.full((sizes.sum(), shape[1], *tail), fill)
        for trace, part in zip(traces, np.split(whole, sizes.cumsum()[:-1]), strict=True):
            if trace is not None:
                array: Any = trace[i]
                part[tuple(map(slice, array.shape))] = array
        parts.append(whole)
    return Trace(present[0].role, *parts)
