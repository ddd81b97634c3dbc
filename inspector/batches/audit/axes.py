"""Put the batch axis first and time second in every key, and report the keys whose axes do not fit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from inspector.batches.audit.inputs import FLAGS, Key, plain_name
from inspector.batches.audit.masks import check_shared_attention, marks_of
from inspector.batches.audit.report import Notes
from inspector.batches.audit.sources import Source
from inspector.core.indices import Mask

_PER_STEP = ("observation", "next_observation", "action", "reward", "returns_to_go", "timestep", "mask", *FLAGS)


def unflattened(keys: list[Key]) -> list[Key]:
    """Reshape a flat batch of B * T cells to (B, T), if `seq_lens` gives B or a mask shows where rows start."""
    n_cells, width = max((len(key.array) for key in keys if key.role in _PER_STEP), default=0), 1
    flat = {key.role: key.array.ravel() != 0 for key in keys if key.array.size == n_cells == len(key.array)}
    if {"mask", "first"} <= flat.keys() and not flat["mask"].all() and all(k.role != "next_observation" for k in keys):
        width = np.gcd.reduce([n_cells, *np.flatnonzero(flat["first"] | flat["mask"] & ~np.roll(flat["mask"], 1))])
    for key in keys:
        if key.role == "lengths" and not n_cells % key.array.size and key.array.max() <= n_cells // key.array.size:
            width = n_cells // key.array.size
    return [
        replace(key, array=key.array.reshape(-1, width, *key.array.shape[1:])) if len(key.array) == n_cells else key
        for key in keys
    ] if width > 1 else keys  # fmt: skip


def camera_splits(key: Key, sources: list[Source]) -> Iterator[list[Key]]:
    """Yield each way to split a key of stacked or concatenated images into one key per camera."""
    cameras, shape = [source for source in sources if source.is_image], key.array.shape
    if key.role not in ("observation", "next_observation", None) or any(
        key.label.endswith(plain_name(camera.name)) for camera in cameras
    ):
        return
    for (image, most), axis in product(Counter(camera.shape for camera in cameras).items(), range(1, len(shape))):
        for n in (n for n in range(2, most + 1) if not shape[axis] % n):
            size = shape[axis] // n
            part = [length for length in (*shape[1:axis], size, *shape[axis + 1 :]) if length > 1]
            is_within_image = sum(length > 1 for length in shape[axis:]) <= len(image)
            if sorted(part[-len(image) :]) == sorted(image) and (size == 1 or is_within_image):
                texts = [f"{i}" if size == 1 else f"{i * size}:{(i + 1) * size}" for i in range(n)]
                arrays = np.moveaxis(key.array, axis, 0) if size == 1 else np.split(key.array, n, axis)
                yield [
                    replace(key, name=f"{key.name}[{':, ' * axis}{text}]", array=array)
                    for text, array in zip(texts, arrays, strict=True)
                ]


def is_time_first(keys: list[Key], shape: tuple[int, ...]) -> bool | None:
    """Tell whether time is axis 0, judging by the axis along which a mask is contiguous. Return None if unclear."""
    for key in keys:
        if key.role == "mask" and (marks := marks_of(key)) is not None and marks.shape == shape:
            along_first, along_second = (np.diff(marks, axis=a).sum(axis=a).max(initial=0) <= 2 for a in (0, 1))
            if along_first != along_second:
                return bool(along_first)
    return None


def transposed(keys: list[Key], shape: tuple[int, ...], notes: Notes) -> list[Key]:
    """Swap time-major keys from (T, B) to (B, T). A key that was batch-major is swapped too, and is reported later."""
    swapped = []
    for key in keys:
        own = key.array.shape
        is_square = len(own) > 2 and key.role == "mask" and own[-2:] == (shape[0],) * 2
        is_for_torch = own[:2] == shape[::-1] != shape and key.says("key_padding")
        if is_for_torch and not key.says("src|tgt|memory"):
            message = f"`{key.name}` has rows first and the data has time first, as only torch's attention layers want."
            notes.add("shape-mismatch", key.name, message, severity="warning")
        shares_axes = (own[1:2] == shape[1:] or own[:2] == shape[::-1]) and not (is_square or is_for_torch)
        swapped.append(replace(key, array=key.array.swapaxes(0, 1)) if shares_axes else key)
    notes.sentences.append("Time is the first axis.")
    return swapped


def with_rows_of(name: str, keys: list[Key], notes: Notes) -> list[Key]:
    """Keep the keys with the same batch size as the key `name`, and report the per-step fields that differ."""
    n_rows = next(len(key.array) for key in keys if key.name == name)
    for key in keys:
        if len(key.array) == n_rows:
            notes.checked |= {"shape-mismatch"} if key.role in _PER_STEP and key.name != name else set()
        elif key.role == "mask" and key.array.ndim > 1 and key.array.size == key.array.shape[-1] ** 2:
            check_shared_attention(key, notes)
        elif key.role in _PER_STEP and not key.says("init|^[hc]_|rnn|carry"):
            is_turned = key.array.shape[1:2] == (n_rows,)
            cause = "its first two axes are swapped. Transpose it" if is_turned else "it has another number of rows"
            notes.add("shape-mismatch", key.name, f"`{key.name}` does not fit `{name}`: {cause}.")
    return [key for key in keys if len(key.array) == n_rows]


def episode_marks(keys: list[Key], shape: tuple[int, ...]) -> tuple[Mask, Mask]:
    """Find the cells where the batch marks a new episode, and those that follow a done flag."""
    marked, after_done = np.zeros((2, *shape), bool)
    for key in keys:
        marks = marks_of(key) if key.role == "mask" else None
        if marks is not None and marks.shape == (*shape, shape[1]):  # a step that cannot see the one before it
            marked[:, 1:] |= marks.diagonal(-1, 1, 2) != marks.diagonal(0, 1, 2)[:, 1:]
        elif key.array.size == marked.size and key.array.shape[:2] == shape:
            array = key.array.reshape(shape).astype(np.float64)
            changes = {"first": array[:, 1:] != 0, "segment": np.diff(array) != 0, "position": np.diff(array) <= 0}
            marked[:, 1:] |= changes.get(str(key.role), False)
            if key.role in FLAGS and key.role != "first":
                after_done[:, 1:] |= (array[:, :-1] != 0) != (key.role == "not_done")
    return marked, after_done
