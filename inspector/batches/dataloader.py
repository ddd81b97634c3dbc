"""A DataLoader whose items are whole batches. This module imports torch."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from inspector.batches.batch import Batch
from inspector.core.indices import Indices


class _IndexBatches:
    """Batches of indices that cover every row once an epoch. Torch's BatchSampler would loop over each in Python."""

    def __init__(self, n_rows: int, batch_size: int, shuffle: bool, drop_last: bool, generator: Any) -> None:
        self.n_rows, self.shuffle, self.generator = n_rows, shuffle, generator
        self.starts = range(0, n_rows - batch_size + 1 if drop_last else n_rows, batch_size)

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator[Indices]:
        order = torch.randperm(self.n_rows, generator=self.generator) if self.shuffle else torch.arange(self.n_rows)
        rows = order.numpy()
        return (rows[start : start + self.starts.step] for start in self.starts)


def batch_loader(rows: Any, batch_size: int, shuffle: bool, drop_last: bool, options: dict[str, Any]) -> Any:
    sampler = _IndexBatches(len(rows), batch_size, shuffle, drop_last, options.get("generator"))
    return DataLoader(rows, batch_size=None, sampler=sampler, **{"collate_fn": Batch.to_torch, **options})
