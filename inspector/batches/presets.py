"""The options of each kind of batch, and each library's values for them. This is plain data, and imports no NumPy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

NARROW = "32-bit"  # the `dtype` that keeps the stored kind and halves 64 bits, as JAX does
SIDES = ("right", "left", "both")
EDGES = ("value", "repeat", "cross", "slide")
LAYOUTS = ("steps", "flat", "channels-first", "channels-last", "steps-last")
TRANSFORMERS, CHUNKS, RECURRENT, FRAMES = USES = ("transformers", "action chunks", "recurrent", "frame stacks")
# These belong to presets only, and cannot be passed as keywords.
PRESET_ONLY = ("use", "burn_in", "mark_start", "unit_axis", "mask_suffix", "join_keys")


class Frozen(Mapping[str, Any]):
    """A mapping that cannot be changed and, unlike MappingProxyType, can be pickled."""

    def __init__(self, *same: str, **items: Any) -> None:
        """Map each name in `same` to itself, and then each keyword to its value."""
        self._items = {name: name for name in same} | items

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(tuple(self._items))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What all kinds of batch take."""

    ROLES: ClassVar[tuple[str, ...]] = ("observations", "actions", "rewards", "first", "lengths", "mask")
    # The roles that a single `dtype` applies to.
    DATA: ClassVar[tuple[str, ...]] = (
        "observations",
        "next_observations",
        "actions",
        "rewards",
        "returns_to_go",
        "infos",
    )

    names: Mapping[str, str | None]  # each role's key in the batch; None leaves it out
    extras: Sequence[str] = ()  # the dataset's extras that the batch carries
    dtype: Any = None  # None for the stored ones, a float dtype, or one per role
    action_axis: bool = False  # a scalar action gets an axis of 1

    def dtype_of(self, role: str, default: Any = None) -> Any:
        wanted = self.dtype.get(role) if isinstance(self.dtype, Mapping) else self.dtype if role in self.DATA else None
        return default if wanted is None else wanted


@dataclass(frozen=True, kw_only=True)
class SequenceOptions(Options):
    """What padded episodes and windows take."""

    side: str = "both"  # where the padding goes; with "both" it stays where it falls
    value: Any = 0  # the pad value: a number for the data, or one per role
    layout: str = "steps"
    mask_true: str = "real"
    mask_dtype: Any = "bool"
    final_observation: bool = False
    mark_start: bool = False  # `first` is also true in a row's first cell
    unit_axis: tuple[str, ...] = ()  # roles that gain a last axis of 1
    mask_suffix: str = ""  # each key with a time axis gets a mask of its own, named with this suffix
    join_keys: bool = False  # the leaves of a dict become keys, joined with dots


@dataclass(frozen=True, kw_only=True)
class PadOptions(SequenceOptions):
    PACKED_ROLES = ("position_ids", "seq_idx", "cu_seq_lens", "max_length", "attention")
    ROLES = (*Options.ROLES, "infos", "pad_lengths", *PACKED_ROLES)

    side: str = "right"
    length: int | None = None  # None for the longest episode; steps past it are cut
    boundary: int = 1  # the length is rounded up to a multiple of this
    step_range: Any = None  # (start, stop): only these steps of the dataset, wrapping at its end
    pack: str | None = None  # rows hold several episodes, and those past `length` are "cut" or "split"
    flat_actions: bool = False  # actions get one more step, and each row is flattened
    reward_range: Any = None  # rewards outside (low, high) become 0
    vocab_size: int | None = None  # with this and both spaces, observations and actions become tokens
    observation_space: Any = None
    action_space: Any = None
    precision: int = 2
    max_range: Any = (-100, 100)


@dataclass(frozen=True, kw_only=True)
class WindowOptions(SequenceOptions):
    ROLES = (*Options.ROLES, "next_observations", "returns_to_go", "terminals", "timesteps", "last", "discounts")

    use: str
    context: int = 20
    anchor: Any = "first"  # the window's step that names it: "first", "last", or its position
    offsets: Mapping[str, Any] = Frozen()  # per role: steps from the anchor, or one step and no time axis
    edge: Any = "value"  # what lies outside the episode: one of EDGES, or one per role
    skip_first: int = 0
    skip_last: int = 0
    skip_timeout_step: bool = False  # the last step of an episode is an anchor only if it terminated
    pad_before: int | None = None  # the most padded cells that a sampled window has on that side
    pad_after: int | None = None
    stride: Any = 1  # steps between anchors, or "context"
    keep_tail: bool = False  # one more anchor, if an episode's last steps are in no window
    burn_in: int = 0  # cells that only warm up the recurrent state; it changes no array
    top_step_fraction: float = 1.0  # only the best episodes, up to this share of all steps, have anchors
    hide_last_action: bool = False
    shift_rewards: bool = False  # step s holds the reward of step s - 1
    delay_rewards: bool = False  # an episode's whole return comes on its last step
    target_return: float | None = None  # returns-to-go count down from this, not from the episode's own return
    return_scale: float = 1.0  # divides returns-to-go
    return_after: bool = False  # returns-to-go get one more cell, for after the window
    first_timestep: int = 0
    max_timestep: int | None = None
    timestep_dtype: Any = "int64"
    terminal_dtype: Any = "bool"
    terminal_axis: bool = False
    observation_scaler: Any = None
    action_scaler: Any = None
    reward_scaler: Any = None
    scale_padding: bool = True


@dataclass(frozen=True, kw_only=True)
class TransitionOptions(Options):
    STEP = ("episode", "step", "observation", "action", "reward", "next_observation", "terminated", "truncated")
    DATA = (*STEP[2:], "discount", "next_action", "interval", "last")
    ROLES = (*STEP[:2], *DATA, "policy_state", "policy_next_state")

    final_observation: bool = True  # whether stored final observations are used as next observations
    scalar_axis: bool = False  # the reward and the flags get an axis of 1
    features: Callable[[Any], Any] | None = None  # applied to each observation and next observation


_STEP = ("observations", "actions", "rewards")
_TRAX = PadOptions(
    boundary=20,
    dtype=NARROW,
    mask_dtype="int32",
    final_observation=True,
    names=Frozen(*_STEP, mask="reward_mask", pad_lengths="pad_lengths", infos="infos"),
)
PAD_PRESETS: Mapping[str, PadOptions] = {
    "default": PadOptions(names=Frozen(*_STEP, "lengths", "mask")),
    "torch": PadOptions(mask_true="padding", names=Frozen(*_STEP, "lengths", mask="key_padding_mask")),
    "trax": _TRAX,
    "trax-ppo": replace(
        _TRAX, boundary=100, flat_actions=True, names=Frozen(*_STEP, mask="reward_mask", infos="infos")
    ),
    "sb3-recurrent": PadOptions(
        layout="flat",
        action_axis=True,
        dtype=Frozen(first="float32"),
        mask_dtype="float32",
        names=Frozen("observations", "actions", first="episode_starts", mask="mask"),
    ),
    "packed": PadOptions(pack="cut", names=Frozen(*_STEP, "position_ids", "seq_idx", "cu_seq_lens", "max_length")),
}

_D3RLPY = WindowOptions(
    use=TRANSFORMERS,
    anchor="last",
    side="left",
    skip_timeout_step=True,
    dtype="float32",
    action_axis=True,
    unit_axis=("rewards", "returns_to_go"),
    first_timestep=1,
    timestep_dtype="float32",
    terminal_dtype="float32",
    terminal_axis=True,
    mask_dtype="float32",
    names=Frozen(*_STEP, "returns_to_go", "terminals", "timesteps", mask="masks"),
)
_LEROBOT = WindowOptions(
    use=CHUNKS,
    context=100,
    edge="repeat",
    offsets=Frozen(observations=0, rewards=0),
    mask_true="padding",
    mask_suffix="_is_pad",
    join_keys=True,
    names=Frozen(observations="observation", actions="action", rewards="next.reward"),
)
_ACT_SCALER = Frozen(name="standard", eps=0, ddof=1, min_std=0.01)
_FRAMES = WindowOptions(use=FRAMES, context=4, anchor="last", names=Frozen("observations"))
_SINGULAR = {"observations": "observation", "actions": "action"}
WINDOW_PRESETS: Mapping[str, WindowOptions] = {
    "d3rlpy": _D3RLPY,
    "d3rlpy-inference": replace(
        _D3RLPY,
        skip_timeout_step=False,
        action_axis=False,
        hide_last_action=True,
        shift_rewards=True,
        max_timestep=1000,
        timestep_dtype="int64",
        names=Frozen(*_STEP, "returns_to_go", "timesteps", mask="masks"),
    ),
    "decision-transformer": WindowOptions(
        use=TRANSFORMERS,
        side="left",
        dtype="float32",
        action_axis=True,
        unit_axis=("rewards", "returns_to_go"),
        value=Frozen(actions=-10, terminals=2),
        return_scale=1000.0,
        return_after=True,
        max_timestep=999,
        terminal_dtype="int64",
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
    "decision-transformer-atari": WindowOptions(
        use=TRANSFORMERS,
        context=30,
        edge="slide",
        offsets=Frozen(timesteps=(0,)),
        dtype=Frozen(observations="float32", actions="int64", returns_to_go="float32"),
        action_axis=True,
        unit_axis=("returns_to_go", "timesteps"),
        observation_scaler=Frozen(name="pixel"),
        names=Frozen(observations="states", actions="actions", returns_to_go="rtgs", timesteps="timesteps"),
    ),
    "corl": WindowOptions(
        use=TRANSFORMERS,
        edge=Frozen(timesteps="count"),
        dtype="float32",
        return_scale=1000.0,
        mask_dtype="float64",
        observation_scaler=Frozen(name="standard", eps=1e-6),
        scale_padding=False,
        names=Frozen(
            observations="states", actions="actions", returns_to_go="returns", timesteps="time_steps", mask="mask"
        ),
    ),
    "lerobot-act": _LEROBOT,
    "lerobot-diffusion": replace(
        _LEROBOT, context=16, anchor=1, offsets=Frozen(observations=(-1, 0), rewards=0), skip_last=7
    ),
    "diffusion-policy": WindowOptions(
        use=CHUNKS, context=16, edge="repeat", anchor=1, pad_after=7, names=Frozen(observations="obs", actions="action")
    ),
    "robomimic": WindowOptions(
        use=CHUNKS,
        context=10,
        edge="repeat",
        dtype=Frozen(actions="float32", rewards="float32"),
        terminal_dtype="float32",
        unit_axis=("mask",),
        names=Frozen(
            observations="obs",
            next_observations="next_obs",
            actions="actions",
            rewards="rewards",
            terminals="dones",
            mask="pad_mask",
        ),
    ),
    "act": WindowOptions(
        use=CHUNKS,
        context=100,
        offsets=Frozen(observations=0),
        dtype="float32",
        mask_true="padding",
        observation_scaler=_ACT_SCALER,
        action_scaler=_ACT_SCALER,
        names=Frozen(observations="qpos", actions="actions", mask="is_pad"),
    ),
    "rllib": WindowOptions(
        use=RECURRENT,
        stride="context",
        names=Frozen(observations="obs", actions="actions", rewards="rewards", mask="loss_mask", lengths="seq_lens"),
    ),
    "torchrl": WindowOptions(
        use=RECURRENT,
        edge="repeat",
        pad_after=0,
        keep_tail=True,
        mark_start=True,
        unit_axis=("rewards", "first"),
        terminal_axis=True,
        names=Frozen(
            **_SINGULAR,
            next_observations="next.observation",
            rewards="next.reward",
            terminals="next.terminated",
            first="is_init",
            mask="collector.mask",
        ),
    ),
    "acme-r2d2": WindowOptions(
        use=RECURRENT,
        context=121,
        stride=40,
        burn_in=40,
        pad_after=0,
        keep_tail=True,
        final_observation=True,
        names=Frozen(**_SINGULAR, rewards="reward", discounts="discount", first="start_of_episode"),
    ),
    "dreamer": WindowOptions(
        use=RECURRENT,
        context=65,
        edge="cross",
        pad_after=0,
        final_observation=True,
        shift_rewards=True,
        mark_start=True,
        names=Frozen(**_SINGULAR, rewards="reward", first="is_first", last="is_last", terminals="is_terminal"),
    ),
    "gymnasium-frames": replace(_FRAMES, edge="repeat"),
    "sb3-frames": replace(_FRAMES, layout="channels-last"),
    "d3rlpy-frames": replace(_FRAMES, layout="channels-first", skip_timeout_step=True),
    "dopamine-frames": replace(_FRAMES, layout="steps-last", skip_timeout_step=True),
}

TRANSITION_PRESETS: Mapping[str, TransitionOptions] = {
    "default": TransitionOptions(names=Frozen(*TransitionOptions.STEP, "discount")),
    "d3rlpy": TransitionOptions(
        final_observation=False,
        dtype="float32",
        action_axis=True,
        scalar_axis=True,
        names=Frozen(
            observation="observations",
            action="actions",
            reward="rewards",
            next_observation="next_observations",
            next_action="next_actions",
            terminated="terminals",
            interval="intervals",
        ),
    ),
    "mushroom": TransitionOptions(
        action_axis=True,
        names=Frozen(
            observation="state",
            action="action",
            reward="reward",
            next_observation="next_state",
            terminated="absorbing",
            last="last",
            policy_state="policy_state",
            policy_next_state="policy_next_state",
        ),
    ),
}
