"""The next observation of each step."""

import numpy as np

from inspector.core.column import Column, blank
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, Mask, run_of
from inspector.core.nested import Nested, leaves, zip_leaves


def next_observations(ds: Dataset) -> Nested[Column]:
    """Return N next observations: the stored ones if there are any, or else each following row's observation.

    An episode's last step gets the final observation, or zeros where `ds.has_final` is False.
    """
    finals = {} if ds.final_observations is None else dict(leaves(ds.final_observations))
    stored = ds.stored.next_observations

    def column(name: str, base: list[Column]) -> Column:
        return _NextObservations(base[0], int(stored is None), finals.get(name), ds.offsets, ds.has_final)

    return zip_leaves(column, [ds.observations if stored is None else stored])


class _NextObservations(Column):
    def __init__(self, base: Column, shift: int, finals: Column | None, offsets: Indices, has_final: Mask) -> None:
        super().__init__(base.shape, base.dtype if finals is None else np.result_type(base.dtype, finals.dtype))
        self.base, self.shift, self.finals, self.offsets, self.has_final = base, shift, finals, offsets, has_final

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        episodes = run_of(self.offsets, rows)
        last = rows + 1 == self.offsets[episodes + 1]
        out = self.base.take(np.where(last, rows, rows + self.shift)).astype(self.dtype, copy=False)
        out[last] = blank(self.row_shape, self.dtype)
        if self.finals is not None and (known := last & self.has_final[episodes]).any():
            out[known] = self.finals.take(episodes[known])
        return out
