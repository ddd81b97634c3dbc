"""How a check is written: one function of the shared facts, whose docstring is its documentation."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from inspector.checks.facts import Facts
from inspector.checks.findings import Severity
from inspector.core.dataset import Dataset
from inspector.core.indices import Indices


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a check found. Its rows become the finding's places."""

    message: str
    rows: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    repair: Callable[[], Dataset] | None = None
    severity: Severity | None = None  # where it differs from the check's
    proven: bool = True
    focus: tuple[str, int] | None = None
    stops_checks: bool = False  # the defect would set off every later check
    spoils_fits: bool = True  # false where this instance of the defect misleads no later check
    caution: str | None = None  # what the repair loses or presumes, in this dataset's own numbers


Test: TypeAlias = Callable[[Facts], Evidence | None]


@dataclass(frozen=True)
class Check:
    id: str
    severity: Severity
    test: Test
    spoils_fits: bool  # its defect would mislead the checks that infer from dynamics
    title: str
    passed: str  # what is established if it finds nothing
    harm: str
    method: str
    remedy: str
    repair: str | None = None


_HEADINGS = {
    "Passed": "passed",
    "Why it matters": "harm",
    "How it is found": "method",
    "What to do": "remedy",
    "Repair": "repair",
}


def rule(name: str, severity: Severity, *, spoils_fits: bool = True) -> Callable[[Test], Check]:
    """Make a Check of a function. Its docstring is a title, then a paragraph under each heading.

    A `{NAME}` there stands for that constant of the function's module, so that the text follows the thresholds.
    """

    def make(test: Test) -> Check:
        text = (inspect.getdoc(test) or "").format_map(test.__globals__)
        title, *paragraphs = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
        parts = (paragraph.split(": ", 1) for paragraph in paragraphs)
        sections = {_HEADINGS[heading]: body[0].upper() + body[1:] for heading, body in parts}
        return Check(name, severity, test, spoils_fits, title=title.removesuffix("."), **sections)

    return make
