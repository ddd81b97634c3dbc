"""The data of this run, and cached results computed from it."""

from collections.abc import Callable
from typing import Any, TypeVar

import inspector
from inspector.core.indices import Array
from inspector.ui.kit.feedback import progress
from inspector.ui.session.data import Data
from inspector.ui.session.state import session
from inspector.ui.session.store import unreported

T = TypeVar("T")


def current() -> Data:
    return session().data


def cached(data: Data, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Compute `function(data.ds, *args, **kwargs)` once for all sessions. It must depend only on its arguments."""
    if data.result_key(function, *args, **kwargs) in data.results:
        return data.compute(unreported, function, *args, **kwargs)
    with progress() as reporter:
        return data.compute(reporter, function, *args, **kwargs)


def returns(data: Data, gamma: float = 1.0) -> Array | None:
    if data.ds.rewards is None:
        return None
    found = cached(data.transformed, inspector.returns, float(gamma))  # so that a new selection reads no rewards
    return found if data.kept is None else found[data.kept]
