"""The open dataset. Browser sessions share one copy of it, and of everything computed from it."""

import hashlib
import io
import json
import pickle
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import streamlit as st

import inspector
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError
from inspector.core.indices import Indices
from inspector.core.progress import Reporter
from inspector.ui.session.sources import Target, confinement, resolve, short_name
from inspector.ui.session.state import session
from inspector.ui.session.store import Store
from inspector.ui.session.view import View
from inspector.ui.settings import UPLOAD

T = TypeVar("T")

SMALL_BYTES = 32 * 2**20  # checked in about a second
KEPT_DATASETS = 3  # for any session to find; each session also holds on to what it has open
KEPT_RESULTS, KEPT_RESULT_BYTES = 256, 384 * 2**20  # for each dataset


@dataclass(frozen=True, eq=False)
class Data:
    """A dataset, and the view that gives exactly it."""

    ds: Dataset
    key: Hashable
    view: View
    results: Store
    parent: "Data | None" = None  # before the last repair, the transform or the selection
    kept: Indices | None = None  # the parent's episodes that the selection keeps

    @property
    def name(self) -> str:
        first, *rest = self.view.sources
        return short_name(first) + (f" and {len(rest):,} more" if rest else "")

    @property
    def n_bytes(self) -> int:
        return sum(column.nbytes for column in self.ds.named_columns().values())

    @property
    def is_small(self) -> bool:
        """Tell whether work that reads all of it is quick enough to be done unasked."""
        return self.n_bytes <= SMALL_BYTES

    @property
    def transformed(self) -> "Data":
        """Give the data as it was before the selection."""
        return self.parent if self.parent and self.view.selection else self

    @property
    def repaired(self) -> "Data":
        """Give the data as it was before the transform and the selection."""
        data = self.transformed
        return data.parent if data.parent and data.view.transform else data

    @property
    def loaded(self) -> "Data":
        """Give the data as it was before the repairs, the transform and the selection."""
        return self.parent.loaded if self.parent else self

    def derive(self, ds: Dataset, kept: Indices | None = None, **changes: Any) -> "Data":
        return Data(ds, (self.key, _canonical(changes)), replace(self.view, **changes), self.results, self, kept)

    def result_key(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Hashable:
        # A page's functions are made anew in each run, so they are known by their place in the code.
        code = getattr(function, "__code__", None)
        name = (code.co_filename, code.co_firstlineno, code.co_code, code.co_consts) if code else function
        keyed = [arg.key if isinstance(arg, Data) else arg for arg in args]
        # Pickles are exact, where a repr abbreviates an array and Streamlit's hash takes a sample of it.
        pickler = pickle.Pickler(arguments := io.BytesIO())
        pickler.fast = True  # or equal arguments would differ by which of them are the same object
        pickler.dump((keyed, sorted(kwargs.items())))
        return self.key, name, arguments.getvalue()

    def compute(self, report: Reporter, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        plain = [arg.ds if isinstance(arg, Data) else arg for arg in args]
        key = self.result_key(function, *args, **kwargs)
        return self.results.get(key, lambda: function(self.ds, *plain, **kwargs), report)


def open_data(sources: Sequence[str], options: Mapping[str, Any], slot: str, report: Reporter) -> Data:
    """Load the sources, or find them loaded. The session holds on to one dataset, or one failure, for each `slot`."""
    stamps = [resolve(source).stamp for source in sources]
    key = hashlib.sha256(ascii((stamps, _canonical(options))).encode()).hexdigest()
    if session().held.get(slot, (None,))[0] != key:
        is_private = any(source.startswith(UPLOAD) for source in sources)
        dataset, results = (Store(1), new_results()) if is_private else _shared_stores(key)
        try:
            opened: Any = dataset.get(key, lambda: load_sources(sources, options), report), results
        except InspectorError as error:
            opened = error
            _shared_stores.clear(key)
        session().held[slot] = key, opened
    opened = session().held[slot][1]
    if isinstance(opened, InspectorError):
        raise opened.with_traceback(None)
    return Data(opened[0], key, View(tuple(sources), options), opened[1])


def reload() -> None:
    """Forget what this session has open, so that the next run reads it again."""
    for key, _ in session().held.values():
        _shared_stores.clear(key)
    session().held.clear()


def new_results() -> Store:
    return Store(KEPT_RESULTS, KEPT_RESULT_BYTES)


@st.cache_resource(max_entries=KEPT_DATASETS, show_spinner=False)
def _shared_stores(key: str) -> tuple[Store, Store]:
    """Make room for one dataset and its results. Loading happens outside, or Streamlit would replay its progress."""
    return Store(1), new_results()


def load_sources(sources: Sequence[str], options: Mapping[str, Any]) -> Dataset:
    """Load the sources as one dataset, in which uploads have the names that the user knows."""
    ds = _load([resolve(source) for source in sources], options)
    return replace(ds, sources=tuple(map(session().uploads.without_folders, ds.sources)))


def _load(targets: Sequence[Target], options: Mapping[str, Any]) -> Dataset:
    if len({target.root for target in targets}) > 1:
        # Uploads and samples lie outside the root, so they cannot share its confinement.
        first, *rest = (_load([target], options) for target in targets)
        return sum(rest, first)
    with confinement(targets):
        # Files uploaded together are a source each, as on the command line, unless they only make sense as a folder.
        if any(target.files[1:] for target in targets):
            with suppress(InspectorError):
                return inspector.load([path for t in targets for path in t.files or [t.source]], **options)
        return inspector.load(targets[0].source if len(targets) == 1 else [t.source for t in targets], **options)


def _canonical(values: Mapping[str, Any]) -> str:
    return json.dumps(values, sort_keys=True, default=lambda array: array.tolist())
