"""The options of padding, and each system's values for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from inspector.batches.batching import options as checks
from inspector.batches.batching.options import Frozen
from inspector.batches.batching.values import NARROW
from inspector.core.errors import OptionError, require_choice

FIELDS = ("observations", "actions", "rewards", "infos")
ROLES = (*FIELDS, "lengths", "pad_lengths", "mask")
_STEP_NAMES = {"observations": "observations", "actions": "actions", "rewards": "rewards"}


@dataclass(frozen=True, kw_only=True)
class PadOptions:
    side: str = "right"
    value: Any = 0  # a number, or one per field
    length: int | None = None  # None for the longest episode; steps past it are cut
    boundary: int = 1  # the length is rounded up to a multiple of this
    dtype: Any = None  # None for the stored ones, "32-bit", or a float dtype
    mask_true: str = "real"
    mask_dtype: Any = "bool"
    names: Mapping[str, str | None] = field(
        default_factory=lambda: Frozen(**_STEP_NAMES, lengths="lengths", mask="mask")
    )
    final_observation: bool = False  # observations get one more column, for the one after the last action
    flat_actions: bool = False  # actions get one more step too, and each row is flattened
    reward_range: Any = None  # rewards outside (low, high) become 0
    vocab_size: int | None = None  # with this and both spaces, observations and actions become tokens
    observation_space: Any = None
    action_space: Any = None
    precision: int = 2
    max_range: Any = (-100, 100)

    def __post_init__(self) -> None:
        require_choice("side", self.side, checks.SIDES)
        require_choice("mask_true", self.mask_true, checks.POLARITIES)
        checks.require_pad_value(self.value, FIELDS)
        checks.require_names(self.names, ROLES)
        checks.require_flags(self, "final_observation", "flat_actions")
        checks.require_dtype("mask_dtype", self.mask_dtype)
        checks.require_count("boundary", self.boundary)
        checks.require_count("precision", self.precision)
        if self.length is not None:
            checks.require_count("length", self.length)
        if self.dtype is not None and str(self.dtype) != NARROW:
            checks.require_dtype("dtype", self.dtype, "f")
        if self.reward_range is not None:
            checks.as_bounds("reward_range", self.reward_range)
        if self.vocab_size is not None:
            checks.require_count("vocab_size", self.vocab_size, least=2)
            if not self.final_observation:
                raise OptionError("Tokens end with the final observation. Use `preset` 'trax-ppo' with `vocab_size`.")
        elif self.observation_space is not None or self.action_space is not None:
            raise OptionError("`observation_space` and `action_space` say how to make tokens. Give `vocab_size` too.")


_TRAX = PadOptions(
    boundary=20,
    dtype=NARROW,
    mask_dtype="int32",
    final_observation=True,
    names=Frozen(**_STEP_NAMES, mask="reward_mask", pad_lengths="pad_lengths", infos="infos"),
)
PAD_PRESETS: Mapping[str, PadOptions] = MappingProxyType(
    {
        "default": PadOptions(),
        "torch": PadOptions(
            mask_true="padding", names=Frozen(**_STEP_NAMES, lengths="lengths", mask="key_padding_mask")
        ),
        "trax": _TRAX,
        "trax-ppo": replace(
            _TRAX, boundary=100, flat_actions=True, names=Frozen(**_STEP_NAMES, mask="reward_mask", infos="infos")
        ),
    }
)
