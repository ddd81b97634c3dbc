"""The work that every command starts with: load, repair, transform, select. It prints nothing."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import inspector
from inspector.analysis.selection_options import given_options
from inspector.analysis.transform_options import given_transform
from inspector.core.errors import InspectorWarning
from inspector.loader.options import OPTIONS

if TYPE_CHECKING:
    from inspector.core.dataset import Dataset


@dataclass(frozen=True)
class Request:
    """The sources and the shared flags of a command."""

    sources: tuple[str, ...]
    load_options: Mapping[str, Any] = field(default_factory=dict)
    repairs: tuple[str, ...] = ()
    transform: Mapping[str, Any] = field(default_factory=dict)
    selection: Mapping[str, Any] = field(default_factory=dict)

    @property
    def changes_data(self) -> bool:
        return bool(self.repairs or self.transform or self.selection)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Request":
        """Pick the shared flags out of a command's parsed flags."""
        load_options = {spec.name: values[spec.name] for spec in OPTIONS if values[spec.name] is not None}
        repairs = values.get("repairs", ())
        return cls(values["sources"], load_options, repairs, given_transform(values), given_options(values))


@dataclass(frozen=True)
class Prepared:
    """The result of a request."""

    loaded: "Dataset"
    ds: "Dataset"  # after the repairs, the transform and the selection
    warnings: tuple[str, ...]
    changes: tuple[str, ...]  # "step: how it changed the data", for each of those steps


def prepare(request: Request) -> Prepared:
    source = request.sources[0] if len(request.sources) == 1 else list(request.sources)
    changes = []
    with gathered_warnings() as ours:
        ds = loaded = inspector.load(source, **request.load_options)
        for repair in request.repairs:
            ds = inspector.repair(ds, repair)
            changes.append(ds.history[-1])
        if request.transform:
            before, ds = ds, inspector.transform(ds, **request.transform)
            changes += ds.history[len(before.history) :]
        if request.selection:
            from inspector.checks.repairs import change
            from inspector.checks.selection import apply_selection

            before, ds = ds, apply_selection(ds, request.selection)
            changes.append(f"select: {change(before, ds)}")
    return Prepared(loaded, ds, tuple(ours), tuple(changes))


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Collect the library's distinct warnings. The yielded list is filled when the block ends."""
    ours: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InspectorWarning)
        yield ours
    ours += dict.fromkeys(str(one.message) for one in caught if issubclass(one.category, InspectorWarning))
