"""What the user is told before an export. The app, the command line and Python all show one `Notes`."""

import re
import warnings
from dataclasses import dataclass

from inspector.core.action_ranges import MISMATCH
from inspector.core.dataset import Dataset
from inspector.core.display import listed
from inspector.core.errors import InspectorWarning

# The words in which readers say that rows or fields of a source did not reach the dataset.
_DROPPED = re.compile(
    r"left out|not (used|kept)|steps and has|were found in it|lacks [\d,]+ of its chunks", re.IGNORECASE
)
_MOST_NAMES = 30


@dataclass(frozen=True)
class Notes:
    losses: tuple[str, ...] = ()  # what the source has, and the export or its trainer does not
    warnings: tuple[str, ...] = ()  # what is stored, but would mislead a trainer
    assumptions: tuple[str, ...] = ()  # what was guessed, filled in or stored in an unusual way

    def __add__(self, other: "Notes") -> "Notes":
        return Notes(self.losses + other.losses, self.warnings + other.warnings, self.assumptions + other.assumptions)

    def warn(self) -> None:
        """Raise each note as an InspectorWarning, at the caller of the public function that calls this."""
        for note in (*self.losses, *self.warnings, *self.assumptions):
            warnings.warn(note, InspectorWarning, stacklevel=3)


def source_notes(ds: Dataset) -> Notes:
    """Collect what loading and merging dropped, doubted or guessed. Every export of the dataset inherits it."""
    notes = list(map(str, ds.assumptions))
    doubts = [note for note in notes if note.startswith(MISMATCH)]
    dropped = [note for note in notes if _DROPPED.search(note) and note not in doubts]
    guesses = [note for note in notes if note not in dropped and note not in doubts]
    return Notes((*dropped, *_missing_fields(ds)), tuple(doubts), tuple(guesses))


def _missing_fields(ds: Dataset) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in ds.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [f"Left out of the dataset: {listed(names, _MOST_NAMES)}. {reason}" for reason, names in by_reason.items()]
