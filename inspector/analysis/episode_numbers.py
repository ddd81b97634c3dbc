"""Sets of episode numbers as people type them: 0-9,15,40-."""

import re
from typing import Any

import numpy as np

from inspector.core.errors import OptionError, OutOfRangeError
from inspector.core.indices import Indices, Mask, as_indices

_PART = re.compile(r"(\d{1,18})(-(\d{1,18})?)?")
_SHOWN_RANGES = 12


def episode_mask(numbers: Any, n_episodes: int, option: str) -> Mask:
    """Mark the episodes named by text, a number, a slice, a boolean mask, or a collection of numbers and text."""
    mask = np.zeros(n_episodes, bool)
    numbers = [numbers] if isinstance(numbers, str) else numbers
    try:
        if isinstance(numbers, list | tuple | set | frozenset):
            for text in (item for item in numbers if isinstance(item, str)):
                for first, stop in _ranges(text, option):
                    mask[int(as_indices(first, n_episodes, "episode")) : stop] = True
            numbers = [item for item in numbers if not isinstance(item, str)]
        mask[as_indices(numbers, n_episodes, "episode")] = True
    except OutOfRangeError as error:
        raise OutOfRangeError(f"`{option}` does not fit this dataset. {error}") from error
    return mask


def format_numbers(numbers: Indices, limit: int | None = _SHOWN_RANGES) -> str:
    """Write ascending numbers as ranges, such as 0-9,15, and cut the text off after `limit` ranges."""
    if not len(numbers):
        return ""
    breaks = np.flatnonzero(np.diff(numbers) != 1)
    firsts, lasts = numbers[np.r_[0, breaks + 1]], numbers[np.r_[breaks, -1]]
    parts = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts[:limit], lasts[:limit], strict=True)]
    return ",".join(parts) + (",..." if len(parts) < len(firsts) else "")


def _ranges(text: str, option: str) -> list[tuple[int, int | None]]:
    """Parse text such as 0-9,15,40- into (first, stop) pairs. An open range has the stop None."""
    ranges = []
    for part in re.sub(r"\s*[-–]\s*", "-", text).replace(",", " ").split():
        match = _PART.fullmatch(part)
        if match is None or (match[3] and int(match[3]) < int(match[1])):
            raise OptionError(f"`{option}` cannot read {part!r}. Write numbers and rising ranges, as in 0-9,15,40-.")
        last = match[3] if match[2] else match[1]
        ranges.append((int(match[1]), None if last is None else int(last) + 1))
    return ranges
