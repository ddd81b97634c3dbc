"""One pass over a file of examples tells where its blocks lie and how many values each feature has."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from inspector.containers.files import File
from inspector.containers.limits import require_fields
from inspector.containers.tfrecord.messages import parse
from inspector.containers.tfrecord.records import records
from inspector.core.cache import CACHE
from inspector.core.column import ArrayColumn, Column
from inspector.core.errors import ReadError
from inspector.core.indices import Array, Indices, offsets_of
from inspector.core.progress import track
from inspector.core.views import PartedColumn

_DTYPES: dict[str, Any] = {"bytes": object, "floats": np.float32, "ints": np.int64}
_BLOCK_BYTES = 2**19  # records are parsed together up to this size; a larger one is a block of its own
# Features up to this share of their block, such as rewards beside images, are cached by the first pass.
_SMALL_SHARE = 0.1
_LONG_LIST = 64  # above this length, converting a whole list at once beats iterating over its values
_INDEXES_KEPT = 4096  # the shards of a large dataset; an index takes 8 bytes for each record and feature

Features = dict[str, tuple[str, Any]]  # key -> (kind, values)


@dataclass(frozen=True, eq=False)
class Index:
    file: File
    positions: Indices  # (B + 1,), the byte at which each block starts
    blocks: Indices  # (B + 1,), its first record
    counts: dict[str, Indices]  # feature -> its number of values in each record
    kinds: dict[str, str]

    @property
    def n_records(self) -> int:
        return int(self.blocks[-1])

    def values(self, key: str, block: int) -> Array:
        """Read a feature's values in one block, record after record."""
        start, stop = self.positions[block : block + 2].tolist()

        def decode() -> Array:
            examples = [_features(payload, self.file) for payload, _ in records(self.file, start, stop)]
            return _joined(examples, key, self.kinds[key])

        return CACHE.get((self.file.key, start, key), decode)


class FeatureColumn(PartedColumn):
    """A feature's values as rows. Every record must hold a whole number of them."""

    def __init__(self, index: Index, key: str, row_shape: tuple[int, ...]) -> None:
        rows = offsets_of(index.counts[key] // math.prod(row_shape))
        super().__init__(rows[index.blocks], row_shape, _DTYPES[index.kinds[key]])
        self.index, self.key = index, key

    def part(self, number: int) -> Column:
        return ArrayColumn(self.index.values(self.key, number).reshape(-1, *self.row_shape))


def index_of(file: File) -> Index:
    """Index a TFRecord file. The index is cached, so that loading again with other options is quick."""
    known = _known_about(file.key)
    if not known:
        # Keeping the file itself would keep a download's temporary copy.
        known.update({name: value for name, value in vars(_build(file)).items() if name != "file"})
    return Index(file, **known)


@lru_cache(_INDEXES_KEPT)
def _known_about(key: Hashable) -> dict[str, Any]:
    return {}


def _build(file: File) -> Index:
    positions, sizes = [0], []
    kinds: dict[str, str] = {}
    counts: list[dict[str, Indices]] = []
    for examples, end in track(_blocks(file), "Indexing records", file.stored_size // _BLOCK_BYTES):
        for key, kind in {(key, kind) for features in examples for key, (kind, _) in features.items()}:
            if kinds.setdefault(key, kind) != kind:
                raise ReadError(
                    f"{key} holds {kinds[key]} in some records of {file.name} and {kind} in others. Use one type."
                )
        require_fields(len(kinds), file.name)
        counts.append({key: np.array([len(f[key][1]) if key in f else 0 for f in examples]) for key in kinds})
        for key, count in counts[-1].items():
            if kinds[key] != "bytes" and 4 * count.sum() <= _SMALL_SHARE * (end - positions[-1]):
                CACHE.get((file.key, positions[-1], key), partial(_joined, examples, key, kinds[key]))
        positions.append(end)
        sizes.append(len(examples))
    joined = {
        key: np.concatenate(
            [block.get(key, np.zeros(size, np.int64)) for block, size in zip(counts, sizes, strict=True)]
        )
        for key in sorted(kinds)
    }
    return Index(file, np.array(positions), offsets_of(sizes), joined, kinds)


def _blocks(file: File) -> Iterator[tuple[list[Features], int]]:
    examples, start, end = [], 0, 0
    for payload, end in records(file):
        examples.append(_features(payload, file))
        if end - start >= _BLOCK_BYTES:
            yield examples, end
            examples, start = [], end
    if examples:
        yield examples, end


def _features(payload: bytes, file: File) -> Features:
    example = parse("Example", payload, file)
    if example.feature_lists:
        raise ReadError(f"{file.name} holds tf.SequenceExample records, which are not supported. Save it as RLDS.")
    return {
        pair.key: (field.name, listed.values)
        for pair in example.features.pairs
        for field, listed in pair.value.ListFields()
    }


def _joined(examples: list[Features], key: str, kind: str) -> Array:
    values = [features[key][1] for features in examples if key in features]
    count = sum(map(len, values))
    if kind != "bytes" and count > _LONG_LIST * len(values):
        return np.concatenate([np.asarray(listed, _DTYPES[kind]) for listed in values])
    return np.fromiter(chain.from_iterable(values), _DTYPES[kind], count)
