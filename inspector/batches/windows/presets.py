"""The options of windows, and each system's values for them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from inspector.batches.batching import options as checks
from inspector.batches.batching.options import Frozen
from inspector.core.errors import OptionError, require_choice

FIELDS = ("observations", "actions", "rewards", "returns_to_go", "terminals", "timesteps")
ROLES = (*FIELDS, "mask")
_D3RLPY_NAMES = {role: role for role in FIELDS} | {"mask": "masks"}


@dataclass(frozen=True, kw_only=True)
class WindowOptions:
    anchor: str = "last"  # the window's step that names it: "last" or "first"
    skip_timeout_step: bool = True  # the last step of an episode is an anchor only if it terminated
    top_step_fraction: float = 1.0  # only the best episodes, up to this share of all steps, have anchors
    side: str = "left"
    value: Any = 0  # a number for the data, or one per field
    dtype: Any = "float32"  # None for the stored ones
    action_axis: bool = True  # a scalar action gets an axis of 1
    hide_last_action: bool = False
    shift_rewards: bool = False  # step s holds the reward of step s - 1
    delay_rewards: bool = False  # an episode's whole return comes on its last step
    target_return: float | None = None  # returns-to-go count down from this, not from the episode's own return
    return_scale: float = 1.0  # divides returns-to-go
    return_after: bool = False  # returns-to-go get one more row, for after the window
    first_timestep: int = 1
    max_timestep: int | None = None
    timestep_dtype: Any = "float32"
    terminal_dtype: Any = "float32"
    terminal_axis: bool = True
    mask_true: str = "real"
    mask_dtype: Any = "float32"
    observation_scaler: Any = None
    action_scaler: Any = None
    reward_scaler: Any = None
    names: Mapping[str, str | None] = field(default_factory=lambda: Frozen(**_D3RLPY_NAMES))

    def __post_init__(self) -> None:
        require_choice("anchor", self.anchor, ("last", "first"))
        require_choice("side", self.side, checks.SIDES)
        require_choice("mask_true", self.mask_true, checks.POLARITIES)
        checks.require_pad_value(self.value, FIELDS)
        checks.require_names(self.names, ROLES)
        checks.require_flags(self, "skip_timeout_step", "action_axis", "terminal_axis", "return_after")
        checks.require_flags(self, "hide_last_action", "shift_rewards", "delay_rewards")
        for name in ("timestep_dtype", "terminal_dtype", "mask_dtype"):
            checks.require_dtype(name, getattr(self, name))
        checks.require_count("first_timestep", self.first_timestep, least=0)
        checks.require_number("return_scale", self.return_scale)
        checks.require_number("top_step_fraction", self.top_step_fraction)
        if self.dtype is not None:
            checks.require_dtype("dtype", self.dtype, "f")
        if self.max_timestep is not None:
            checks.require_count("max_timestep", self.max_timestep, least=0)
        if self.target_return is not None:
            checks.require_number("target_return", self.target_return)
        if self.return_scale <= 0:
            raise OptionError(f"`return_scale` must be above 0, not {self.return_scale}.")
        if not 0 < self.top_step_fraction <= 1:
            raise OptionError(f"`top_step_fraction` must be above 0 and at most 1, not {self.top_step_fraction}.")


WINDOW_PRESETS: Mapping[str, WindowOptions] = MappingProxyType(
    {
        "d3rlpy": WindowOptions(),
        "d3rlpy-inference": replace(
            WindowOptions(),
            skip_timeout_step=False,
            action_axis=False,
            hide_last_action=True,
            shift_rewards=True,
            max_timestep=1000,
            timestep_dtype="int64",
            names=Frozen(**{role: key for role, key in _D3RLPY_NAMES.items() if role != "terminals"}),
        ),
        "decision-transformer": WindowOptions(
            anchor="first",
            skip_timeout_step=False,
            value=Frozen(actions=-10, terminals=2),
            return_scale=1000.0,
            return_after=True,
            first_timestep=0,
            max_timestep=999,
            timestep_dtype="int64",
            terminal_dtype="int64",
            terminal_axis=False,
            mask_dtype="float64",
            observation_scaler=Frozen(name="standard", eps=1e-6),
            names=Frozen(
                observations="states",
                actions="actions",
                rewards="rewards",
                terminals="dones",
                returns_to_go="rtg",
                timesteps="timesteps",
                mask="attention_mask",
            ),
        ),
    }
)
