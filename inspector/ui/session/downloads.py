"""Downloads that are built on the click, from what the page shows once it has finished rerunning.

A click also commits a value that was just typed. Streamlit then calls the last run's function while the page reruns.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from inspector.core.errors import InspectorError

Builder = Callable[[], bytes | str]

_START_SECONDS = 0.2  # for a run that has been asked for to begin
_LONGEST_RUN_SECONDS = 60


class Downloads:
    def __init__(self) -> None:
        self._page, self._builders = "", dict[Hashable, Builder]()
        self._done = threading.Event()

    @contextmanager
    def run(self, page: str) -> Iterator[None]:
        self._page, self._builders = page, {}
        self._done = done = threading.Event()
        try:
            yield
        finally:
            done.set()

    def offer(self, key: Hashable, build: Builder) -> Builder:
        page = self._page
        self._builders[key] = build

        def current() -> bytes | str:
            self._wait_for_reruns()
            if self._page == page and key not in self._builders:
                raise InspectorError("The page no longer offers this file.")
            return (self._builders[key] if self._page == page else build)()

        return current

    def _wait_for_reruns(self) -> None:
        done = None
        while done is not self._done:  # one run may ask for the next
            done = self._done
            done.wait(_LONGEST_RUN_SECONDS)
            time.sleep(_START_SECONDS)
