"""What a causal model may attend to, given which positions are real."""

import numpy as np

from inspector.core.indices import Mask


def causal_attention(real: Mask, *, diagonal: bool = False) -> Mask:
    """True where the query (row) may attend to the key (column): a real one that is not later, or perhaps itself."""
    allowed = np.tri(len(real), dtype=bool) & real
    return allowed | np.eye(len(real), dtype=bool) if diagonal else allowed


def fully_masked(real: Mask) -> Mask:
    """The positions that a causal mask leaves nothing to attend to: those before a row's first real one."""
    return ~np.logical_or.accumulate(real, axis=-1)
