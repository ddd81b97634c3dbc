"""Other libraries' formats. Each module's `prepare(ds, **options)` returns a LibraryExport or raises OptionError."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inspector.exports.adaptations import AdaptedDataset


@dataclass(eq=False)
class LibraryExport(ABC):
    adapted: AdaptedDataset
    columns: dict[str, Any]  # the per-step arrays, under the library's names
    size: int  # estimated bytes

    @abstractmethod
    def write(self, path: Path, manifest: str) -> None: ...

    @abstractmethod
    def verify(self, path: Path) -> None: ...
