"""What `inspector.check` returns. It is plain data, so it can be cached, pickled and written as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from inspector.core.dataset import Dataset
from inspector.core.display import count
from inspector.core.indices import Indices

# A defect can touch every row of millions; `n_places` still gives the full count.
MAX_JSON_PLACES = 1000


class Severity(StrEnum):
    ERROR = "error"  # provable from the data
    WARNING = "warning"  # inferred, or perhaps intended
    INFO = "info"  # true of many healthy datasets


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """One defect, with all of its places."""

    id: str
    severity: Severity
    title: str
    message: str  # what is wrong, in this dataset's own numbers
    places: Indices  # (K, 2) of (episode, step), in order; none for a defect of the whole dataset
    harm: str  # what it does to training
    remedy: str  # what to do
    proven: bool  # false if it is inferred by statistics
    repair: str | None  # what `inspector.repair` would do, or None if it cannot mend this
    focus: tuple[str, int] | None = None  # the column and dimension that show it best, if one does
    caution: str | None = None  # the end of `repair`, if that drops reward or joins episodes on an inference
    dataset: Dataset | None = None  # where it was found, for `inspector.plot`

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"dataset": None}  # a pickled report must not carry the data along

    def to_dict(self) -> dict[str, Any]:
        """Give the finding as JSON types, with `n_places` and the first 1,000 `places`."""
        return {
            "id": self.id,
            "severity": str(self.severity),
            "title": self.title,
            "message": self.message,
            "harm": self.harm,
            "remedy": self.remedy,
            "proven": self.proven,
            "repair": self.repair,
            "caution": self.caution,
            "n_places": len(self.places),
            "places": self.places[:MAX_JSON_PLACES].tolist(),
        }

    def __repr__(self) -> str:
        return f"{self.severity} {self.id}: {self.message}"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """What the checks found, which of them ran, and why the others did not."""

    findings: tuple[Finding, ...]  # errors first, then warnings, then info
    checked: tuple[str, ...]  # the ids that ran, with or without a finding
    skipped: Mapping[str, str]  # id -> why it did not run

    @property
    def ok(self) -> bool:
        """Whether no error was found. There may still be warnings."""
        return not self.count(Severity.ERROR)

    @property
    def passed(self) -> tuple[str, ...]:
        """The ids that ran and found nothing."""
        found = {finding.id for finding in self.findings}
        return tuple(name for name in self.checked if name not in found)

    @property
    def skipped_by_reason(self) -> dict[str, list[str]]:
        """The ids in `skipped`, grouped by what they lack."""
        return {why: [name for name in self.skipped if self.skipped[name] == why] for why in self.skipped.values()}

    @property
    def verdict(self) -> str:
        """One line, such as "1 error and 2 warnings. 15 checks passed, 4 not checked"."""
        counts = {kind: self.count(kind) for kind in (Severity.ERROR, Severity.WARNING)}
        alarms = " and ".join(count(n, kind) for kind, n in counts.items() if n) or "No errors or warnings"
        skipped = f", {len(self.skipped)} not checked" if self.skipped else ""
        return f"{alarms}. {count(len(self.passed), 'check')} passed{skipped}."

    def count(self, severity: str) -> int:
        """Count the findings of one severity.

        Args:
            severity: "error", "warning" or "info".

        Returns:
            Their number, as in `report.count("warning") == 0`.
        """
        return sum(finding.severity == severity for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """Give `ok`, `findings`, `checked` and `skipped` as JSON types, as in `json.dumps(report.to_dict())`."""
        return {
            "ok": self.ok,
            "findings": [finding.to_dict() for finding in self.findings],
            "checked": list(self.checked),
            "skipped": dict(self.skipped),
        }

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *map(repr, self.findings)])
