"""The whole selection as the command line and the sidebar offer it: `filter_episodes`, and by findings too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inspector.analysis.conditions import as_mapping
from inspector.analysis.selection import choose_episodes, selected
from inspector.analysis.selection_options import ANY_FINDING, given_options
from inspector.checks.findings import Report, Severity
from inspector.checks.runner import check
from inspector.core.dataset import Dataset
from inspector.core.errors import OptionError, require_choice
from inspector.core.indices import Indices, Mask

_BY_FINDING = ("with_finding", "without_finding")


def apply_selection(ds: Dataset, options: Mapping[str, Any], report: Report | None = None) -> Dataset:
    """Select episodes by the options, or give `ds` itself if none is set. Pass `report` if `ds` is checked already."""
    given = given_options(options)
    return selected(ds, kept_episodes(ds, given, report), given) if given else ds


def kept_episodes(ds: Dataset, given: Mapping[str, Any], report: Report | None) -> Indices:
    among = np.ones(ds.n_episodes, bool)
    for name in _BY_FINDING:
        if name in given:
            report = check(ds) if report is None else report
            among &= _flagged(ds, report, name, given[name]) == (name == "with_finding")
    plain = {name: value for name, value in given.items() if name not in _BY_FINDING}
    return choose_episodes(ds, plain, among)


def selection_python(options: Mapping[str, Any]) -> list[str]:
    """Write lines of Python that select the same episodes of `ds` through the public interface."""
    given = given_options(options)
    if "where" in given:
        given["where"] = as_mapping(given["where"])
    arguments = {name: repr(value) for name, value in given.items() if name not in _BY_FINDING}
    lines = []
    if given.keys() & set(_BY_FINDING):
        dropped = []
        if "without_finding" in given:
            dropped.append(_flagged_python(given["without_finding"]))
        if "with_finding" in given:
            dropped.append(f"set(range(len(ds))) - {_flagged_python(given['with_finding'])}")
        lines = ["findings = inspector.check(ds).findings", f"dropped = {' | '.join(dropped)}"]
        typed = arguments.get("without_episodes")
        arguments["without_episodes"] = f"[{typed}, *dropped]" if typed else "dropped"
    listing = ", ".join(f"{name}={value}" for name, value in arguments.items())
    return [*lines, f"ds = inspector.filter_episodes(ds, {listing})"] if given else []


def _flagged(ds: Dataset, report: Report, option: str, ids: Sequence[str]) -> Mask:
    for check_id in ids:
        if check_id in report.skipped:  # not checked is not the same as clean
            raise OptionError(f"`{option}` cannot select by {check_id}, which did not run: {report.skipped[check_id]}")
        require_choice(option, check_id, [ANY_FINDING, *report.checked])
    flagged = np.zeros(ds.n_episodes, bool)
    for finding in report.findings:
        if finding.id in ids or (ANY_FINDING in ids and finding.severity != Severity.INFO):
            flagged[finding.places[:, 0]] = True
    return flagged


def _flagged_python(ids: Sequence[str]) -> str:
    tests = ['f.severity != "info"'] if ANY_FINDING in ids else []
    if named := [check_id for check_id in ids if check_id != ANY_FINDING]:
        tests.append(f"f.id in {named!r}")
    return f"{{e for f in findings if {' or '.join(tests)} for e in f.places[:, 0]}}"
