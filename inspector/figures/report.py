"""A dataset on one HTML page that opens offline, drawn with the app's own figures."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from inspector.analysis.returns import returns
from inspector.analysis.source_names import with_short_names
from inspector.analysis.summary import repair_text
from inspector.batches.windows import window_rows
from inspector.checks.contradictions import summarize
from inspector.checks.findings import Finding, Report, Severity
from inspector.checks.runner import check
from inspector.core.dataset import Dataset
from inspector.core.display import count, field_rows, html_table, number, places_text
from inspector.core.errors import InspectorError
from inspector.figures import histograms, overview, padding
from inspector.figures import report_page as html
from inspector.figures import windows as window_figures
from inspector.figures.evidence import evidence_figure

_PADDED_EPISODES = 8
_CONTEXT = 20
_ANCHOR = 11  # early enough that the window shows padding and data side by side
_LISTED_SOURCES = 20


def report_html(ds: Dataset, title: str | None = None, report: Report | None = None) -> str:
    """Summary, distributions, findings, padding and a window. `report` is the check of `ds`, if it is at hand."""
    if ds.n_episodes == 0:
        raise InspectorError("There is no episode to report on. Widen the selection.")
    report = check(ds) if report is None else report
    ds = with_short_names(ds)
    parts = [
        *_summary(ds, summarize(ds), report),
        *_section("Distributions", _distributions, ds),
        *_section("Findings", _findings, ds, report),
        *_section("Padding", _padding, ds),
        *_section("A transformer window", _window, ds),
        *_section("Where it comes from", _origin, ds),
    ]
    more = f" and {len(ds.sources) - 1:,} more" if ds.sources[1:] else ""
    return html.page(title or PurePath(ds.sources[0]).name + more, parts)


def _section(title: str, make: Callable[..., Iterator[str]], *arguments: Any) -> list[str]:
    """Render one section. If the data does not allow it, show the reason instead of failing the whole report."""
    try:
        return [html.heading(title), *make(*arguments)]
    except InspectorError as error:
        return [html.heading(title), html.text(str(error), "Not shown:", quiet=True)]


def _summary(ds: Dataset, summary: Mapping[str, Any], report: Report) -> Iterator[str]:
    if found := summary["contradiction"]:
        after = repair_text(found, f"repairing {' and '.join(found['repairs'])}")
        yield html.card("These figures are wrong", html.text(f"{found['message']} {after}"), kind=Severity.ERROR)
    sentence = f"{count(ds.n_episodes, 'episode')} of {overview.lengths_text(ds)}."
    if ds.rewards is None:
        sentence += " There are no rewards, and so no returns."
    elif n := ds.n_episodes - summary["n_complete_episodes"]:
        sentence += f" The return figures leave out {count(n, 'incomplete episode')}."
    if n := summary["n_non_finite_returns"]:
        sentence += f" The return of {count(n, 'episode')} is NaN or infinite, and left out of these figures."
    yield html.text(sentence) + html.text(report.verdict, "Checks:")
    yield html.numbers(overview.headline_numbers(ds, summary))
    listed = {
        "Assumed while loading": [assumption.statement for assumption in ds.assumptions],
        "Left out while loading": [f"{name}: {why}" for name, why in ds.left_out.items()],
        "Changed since loading": ds.history,
    }
    for title, notes in listed.items():
        if notes:
            yield html.card(title, html.bullets(notes))


def _distributions(ds: Dataset) -> Iterator[str]:
    figures = {"Lengths": histograms.by_end(ds.lengths, ds.end_codes, "Length in steps", ds.complete)}
    if ds.rewards is not None:
        values = returns(ds)
        figures["Returns"] = histograms.by_end(values, ds.end_codes, "Return", ds.complete)
        figures["Return in episode order"] = overview.return_by_order(ds, values, "Return")
    figures["How episodes end"] = overview.ends_figure(ds)
    yield html.row(*(html.card(title, html.chart(figure)) for title, figure in figures.items()))


def _findings(ds: Dataset, report: Report) -> Iterator[str]:
    yield html.text(report.verdict)
    yield from (_finding(ds, finding) for finding in report.findings)
    if report.skipped:
        yield html.folded(f"Not checked ({len(report.skipped)})", html_table(("Check", "Why"), report.skipped.items()))
    if report.passed:
        yield html.folded(f"Passed ({len(report.passed)})", html.text(", ".join(report.passed)))


def _finding(ds: Dataset, finding: Finding) -> str:
    details = {
        "Where:": places_text(finding.places),
        "Harm:": finding.harm,
        "To do:": finding.remedy,
        "Repair:": finding.repair,
    }
    parts = [
        html.text(f"{finding.id}, {'proven' if finding.proven else 'inferred'}", quiet=True),
        html.text(finding.message),
        *(html.text(sentence, label) for label, sentence in details.items() if sentence),
    ]
    if finding.severity != Severity.INFO:
        parts.append(html.chart(evidence_figure(ds, finding)))
    return html.card(f"{finding.severity.capitalize()}: {finding.title}", *parts, kind=finding.severity)


def _padding(ds: Dataset) -> Iterator[str]:
    n = min(ds.n_episodes, _PADDED_EPISODES)
    view, lengths = padding.pad_view(ds, slice(n)), ds.lengths[:n]
    shares = [1 - group.mean() / group.max() for group in (lengths, ds.lengths)]
    sentence = f"A batch of the first {count(n, 'episode')}, padded to the longest, is {shares[0]:.1%} padding."
    if n < ds.n_episodes:
        sentence += f" With all {ds.n_episodes:,} episodes it would be {shares[1]:.1%}."
    if lengths.max() > view.n_columns:
        sentence += f" The first {view.n_columns:,} positions are drawn."
    yield html.text(sentence)
    yield html.card("Mask and data. Hatched cells are padding", html.chart(padding.padding_figure(view)))


def _window(ds: Dataset) -> Iterator[str]:
    episode = int(np.argmax(np.minimum(ds.lengths, _ANCHOR + 2)))  # the first that goes on past the anchor, if any
    step = min(_ANCHOR, int(ds.lengths[episode]) - 1)
    window = window_figures.window_at(window_rows(ds, _CONTEXT, preset="d3rlpy"), episode, step)
    yield html.text(
        f"What a model with a context of {_CONTEXT} steps sees at step {step} of episode {episode:,}, "
        "in d3rlpy's convention."
    )
    yield html.card("Where it lies", html.chart(window_figures.location_figure(window)))
    yield html.card("What it holds", html.chart(window_figures.window_figure(window)))


def _origin(ds: Dataset) -> Iterator[str]:
    counts = np.bincount(ds.source_numbers, minlength=len(ds.sources))
    rows = [(source, number(n)) for source, n in zip(ds.sources[:_LISTED_SOURCES], counts, strict=False)]
    if len(ds.sources) > _LISTED_SOURCES:
        rows.append((f"{len(ds.sources) - _LISTED_SOURCES:,} more", number(counts[_LISTED_SOURCES:].sum())))
    read = {"format": ds.metadata.format, **ds.metadata.load_options}
    options = ", ".join(f"{name}={value!r}" for name, value in read.items() if value is not None)
    yield html.row(
        html.card("Sources", html_table(("Source", "Episodes"), rows), options and html.text(options, "Read with:")),
        html.card(
            "Fields", html_table(("Field", "Shape of a step", "Type"), field_rows(ds.named_columns(extras=True)))
        ),
    )
