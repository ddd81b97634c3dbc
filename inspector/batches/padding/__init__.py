"""Whole episodes as rows of one length."""

from inspector.batches.padding.presets import PAD_PRESETS, PadOptions
from inspector.batches.padding.rows import PaddedBatch, PaddedRows, pad, padded_rows

__all__ = ["PAD_PRESETS", "PadOptions", "PaddedBatch", "PaddedRows", "pad", "padded_rows"]
