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
    """One defect of a dataset, with all of its places. `inspector.plot` draws it.

    Attributes:
        id: The check that found it, such as "unmarked-reset". `inspector.repair` takes this.
        severity: "error" if the data proves it, "warning" if it is inferred or perhaps intended, or "info".
        title: The defect in a few words.
        message: What is wrong, in this dataset's own numbers.
        places: An array of shape (K, 2) of (episode, step). It is empty for a defect of the whole dataset.
        harm: What the defect does to training.
        remedy: What to do.
        proven: False if the defect is inferred by statistics.
        repair: What `inspector.repair` would do, or None if it cannot mend this.
    """

    id: str
    severity: Severity
    title: str
    message: str
    places: Indices
    harm: str
    remedy: str
    proven: bool
    repair: str | None
    focus: tuple[str, int] | None = None  # the column and dimension that show it best, if one does
    caution: str | None = None  # the end of `repair`, if that drops reward or joins episodes on an inference
    dataset: Dataset | None = None  # where it was found, for `inspector.plot`

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"dataset": None}  # a pickled report must not carry the data along

    def to_dict(self) -> dict[str, Any]:
        """Convert the finding to JSON types.

        Returns:
            A dict of its id, severity and texts, with `n_places` and the first 1,000 `places`.

        Example:
            >>> report = inspector.check(inspector.load("sample_datasets/cartpole_broken"))
            >>> report.findings[0].to_dict()["severity"]
            'error'
        """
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
    """What `check` found, and what it could not check. Print it to read the findings.

    Attributes:
        findings: The defects: errors first, then warnings, then info.
        checked: The ids of the checks that ran, with or without a finding.
        skipped: Why each other check did not run.
    """

    findings: tuple[Finding, ...]
    checked: tuple[str, ...]
    skipped: Mapping[str, str]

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
            Their number.

        Example:
            >>> inspector.check(inspector.load("sample_datasets/cartpole_broken")).count("error")
            1
        """
        return sum(finding.severity == severity for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to JSON types.

        Returns:
            A dict of `ok`, `findings`, `checked` and `skipped`.

        Example:
            >>> inspector.check(inspector.load("sample_datasets/cartpole_broken")).to_dict()["ok"]
            False
        """
        return {
            "ok": self.ok,
            "findings": [finding.to_dict() for finding in self.findings],
            "checked": list(self.checked),
            "skipped": dict(self.skipped),
        }

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *map(repr, self.findings)])
