"""Short names for a dataset's sources, which do not reveal the paths on the user's machine."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from inspector.core.dataset import Dataset


def short_names(sources: Sequence[str]) -> list[str]:
    """Name each source by its file, with only as many folders as tell the sources apart. `from_source` takes these."""
    paths = [re.split(r"[/\\]", source.rstrip("/\\")) for source in sources]
    for depth in range(1, max(map(len, paths), default=0)):
        names = ["/".join(path[-depth:]) for path in paths]
        if len(set(names)) == len(set(sources)):
            return names
    return list(sources)


def with_short_names(ds: Dataset) -> Dataset:
    """Replace the paths in a dataset's sources, assumptions and history by short names, for a page that is shared."""
    names = short_names(ds.sources)
    shorter = {path: PurePath(path).name for path in ds.source_paths} | dict(zip(ds.sources, names, strict=True))

    def shortened(text: str) -> str:
        for path in sorted(shorter, key=len, reverse=True):
            text = text.replace(path, shorter[path])
        return text

    assumptions, history = (tuple(map(shortened, notes)) for notes in (ds.assumptions, ds.history))
    left_out = {shortened(name): shortened(why) for name, why in ds.left_out.items()}
    return replace(ds, sources=tuple(names), assumptions=assumptions, history=history, left_out=left_out)
