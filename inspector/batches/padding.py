"""Episodes as rows of one length: each padded on its own, or several packed together."""

import math
from typing import Any

import numpy as np

from inspector.batches.batch import Batch
from inspector.batches.cell_map import Cells, ContiguousCells, leading_padding
from inspector.batches.dtypes import narrowed
from inspector.batches.options import as_bounds, resolve
from inspector.batches.packing import PackedCells, Pieces, best_fit, pieces_of
from inspector.batches.presets import PAD_PRESETS, PadOptions
from inspector.batches.rows import LazyRows
from inspector.batches.sampler import Sampler
from inspector.batches.tokens import TokenLayout, serializer
from inspector.core.dataset import Dataset, require_dataset
from inspector.core.display import count
from inspector.core.errors import OptionError
from inspector.core.indices import Array, Indices, Mask, expand_runs, offsets_of
from inspector.core.nested import Nested, map_leaves, zip_leaves
from inspector.core.next_observation import next_observations

_TOKEN_BYTES = 12  # a token is in three int32 arrays


class PaddedBatch(Batch):
    """What `pad` returns."""

    tokens: TokenLayout | None = None

    def decode(self, tokens: Any = None) -> dict[str, Array]:
        """Turn rows of tokens back into numbers.

        Args:
            tokens: An array of shape (..., L), such as a model's output. By default this batch's own tokens.

        Returns:
            `observations` of shape (..., R + 1, *O) and `actions` of shape (..., R, *A).

        Example:
            >>> spaces = {"observation_space": {"low": -3, "high": 3}, "action_space": {"n": 4}}
            >>> batch = inspector.pad(ds.select([0]), preset="trax-ppo", vocab_size=16, **spaces)
            >>> batch.decode()["observations"].shape
            (1, 101, 8)
        """
        if self.tokens is None:
            raise OptionError("This batch holds no tokens. Pad with `vocab_size` to get them.")
        return self.tokens.decode(self["actions"] if tokens is None else tokens)


def pad(
    ds: Dataset,
    side: str = "right",
    value: Any = 0,
    length: int | None = None,
    boundary: int | None = None,
    preset: str = "default",
    **options: Any,
) -> PaddedBatch:
    """Put every episode into one batch, in rows of one length.

    Args:
        ds: The dataset. Select the episodes first.
        side: Where the padding goes: "right" or "left".
        value: What the padding holds: a number, or one per field as in `{"actions": -1}`.
        length: The length of a row, R. By default that of the longest episode. Longer episodes lose their last steps.
        boundary: R is rounded up to a multiple of this. By default the preset's.
        preset: The library whose keys, shapes and mask to follow: "default", "torch", "trax", "trax-ppo",
            "sb3-recurrent", or "packed", which puts several episodes into each row.
        **options: Each overrides one setting of the preset, as `extras=["log_prob"]`, `names={"mask": "valid"}` and
            `mask_true="padding"` do. docs/conventions.md has them all.

    Returns:
        A batch, which is a dict of NumPy arrays with `to_torch()`. With the default preset it has `observations` and
        `actions` (B, R, ...), `rewards` (B, R), `lengths` (B,), and `mask` (B, R), which is true on real steps.

    Example:
        >>> batch = inspector.pad(ds.select(slice(8)), length=300)
        >>> batch["observations"].shape, batch["mask"].shape
        ((8, 300, 8), (8, 300))
    """
    rows = padded_rows(ds, preset, side=side, value=value, length=length, boundary=boundary, **options)
    rows.warn()
    return rows.whole()


def padded_rows(ds: Dataset, preset: str = "default", boundary: int | None = None, **options: Any) -> "PaddedRows":
    """Build the rows of `pad` lazily. Any subset can be gathered, at the width of the whole batch."""
    require_dataset(ds)
    if boundary is not None:
        options["boundary"] = boundary
    elif options.get("length") is not None:
        options["boundary"] = 1  # a preset's boundary must not change a length that was asked for
    return PaddedRows(ds, resolve(PAD_PRESETS, preset, options))


def padded_length(longest: Any, boundary: int) -> Any:
    return -(-longest // boundary) * boundary


def outside_range(rewards: Array, reward_range: Any) -> Mask:
    low, high = as_bounds("reward_range", reward_range)
    return (rewards < low) | (rewards > high)


class PaddedRows(LazyRows):
    """Row i holds `pieces[first_pieces[i]]` and, if it is packed, the pieces up to the next row's first."""

    noun = "row"
    advice = "Select fewer episodes, set a shorter `length`, or use windows."
    options: PadOptions

    def __init__(self, ds: Dataset, options: PadOptions) -> None:
        _require_compatible(options)
        if options.reward_range is not None:
            ds.require_rewards("`reward_range`")
        self.options, self.sampler, pieces = options, Sampler(ds, options), pieces_of(ds, options.step_range)
        longest = max(1, pieces.counts.sum()) if options.pack else pieces.counts.max(initial=1)
        self.width = padded_length(int(options.length or longest), int(options.boundary))
        if options.pack == "split":
            pieces = pieces.split(self.width)
        self.cut = np.maximum(pieces.counts - self.width, 0)  # the steps that each piece loses
        self.pieces = pieces._replace(counts=pieces.counts - self.cut)
        per_row = np.ones(len(self.cut), np.int64)
        if options.pack and options.length:
            order, per_row = best_fit(self.pieces.counts, self.width)
            self.pieces, self.cut = self.pieces.take(order), self.cut[order]
        elif options.pack:
            per_row = per_row[:1] * len(per_row)
        self.first_pieces = offsets_of(per_row)
        self.filled = np.diff(offsets_of(self.pieces.counts)[self.first_pieces])  # the real cells of each row
        super().__init__(ds, np.ones(len(per_row), np.int64))
        self.tokens = None if options.vocab_size is None else self._token_layout(options.vocab_size)
        cell_bytes = sum(map(self.sampler.cell_bytes, self.sampler.keys)) + self.width * (
            "attention" in self.sampler.keys
        )
        cell_bytes += _TOKEN_BYTES * self.tokens.per_step if self.tokens else 0
        self.row_bytes = (self.width + options.final_observation) * cell_bytes
        self.notes = notes = list(self.sampler.notes)
        if self.tokens and self.n_without_following:
            notes.append(
                f"The final observation is not stored for {count(self.n_without_following, 'episode')}. Its tokens "
                "there are padding, which token_mask counts as real, as in Trax."
            )

    @property
    def n_without_following(self) -> int:
        """The number of rows whose observation after the last action is not stored."""
        return int((~self._has_following(self.pieces)).sum())

    def whole(self) -> PaddedBatch:
        self._require_room(len(self))
        return self._gather(np.arange(len(self)))

    def _locate(self, numbers: Indices) -> tuple[Indices, Indices]:
        episodes, firsts, _ = self.pieces.take(self.first_pieces[numbers])
        return episodes, firsts

    def _gather(self, numbers: Indices) -> PaddedBatch:
        options, sampler, batch = self.options, self.sampler, PaddedBatch()
        per_row = self.first_pieces[numbers + 1] - self.first_pieces[numbers]
        pieces = self.pieces.take(expand_runs(self.first_pieces[numbers], per_row))
        arrays: dict[str, Any] = {}
        steps: Cells
        if options.pack:
            steps = PackedCells(self.ds, pieces, per_row, self.width)
            arrays |= self._segment_fields(numbers, steps.segment_lengths)
        else:
            starts, leads = (
                self.ds.offsets[pieces.episodes] + pieces.firsts,
                leading_padding(options.side, pieces.counts, self.width),
            )
            steps = ContiguousCells(pieces.episodes, pieces.firsts, starts, pieces.counts, self.width, leads)
        cells: dict[str, Cells] = dict.fromkeys([*sampler.columns, "mask", "first", "position_ids", "seq_idx"], steps)
        if isinstance(steps, ContiguousCells):
            cells |= {"observations": steps.widened(0)} if options.final_observation else {}
            cells |= {"actions": steps.widened(0)} if options.flat_actions and not self.tokens else {}
        arrays |= {role: sampler.read(role, cells[role]) for role in sampler.columns}
        arrays |= {"lengths": steps.counts, "pad_lengths": self.width - steps.counts, "mask": sampler.mask(steps)}
        if "first" in sampler.keys:
            arrays["first"] = sampler.first(steps)
        if options.reward_range is not None and "rewards" in arrays:
            arrays["rewards"][steps.real & outside_range(arrays["rewards"], options.reward_range)] = 0
        tokens = self._finish_as_trax(arrays, cells, pieces, steps) if isinstance(steps, ContiguousCells) else {}
        sampler.assemble(batch, arrays, cells)
        batch |= tokens
        shared = [sampler.keys[role] for role in ("cu_seq_lens", "max_length") if role in sampler.keys]
        batch.tokens, batch.shared = self.tokens, (*shared, *(key for key in tokens if key != "token_mask"))
        if options.flat_actions and not self.tokens and (key := sampler.keys.get("actions")):
            batch[key] = map_leaves(lambda array: array.reshape(len(array), math.prod(array.shape[1:])), batch[key])
        return batch

    def _segment_fields(self, numbers: Indices, lengths: Indices) -> dict[str, Any]:
        """Build the packing fields. Segments are numbered as in the whole batch, so separate gathers agree."""
        positions = expand_runs(np.zeros_like(lengths), lengths).reshape(-1, self.width)
        earlier = offsets_of(np.diff(self.first_pieces) + (self.filled < self.width))[numbers]
        segments = np.arange(len(lengths), dtype=np.int32).repeat(lengths).reshape(-1, self.width)
        segments += (earlier - segments[:, 0]).astype(np.int32)[:, None]
        fields = {"position_ids": positions, "seq_idx": segments, "max_length": lengths.max(initial=0)}
        fields["cu_seq_lens"] = narrowed(offsets_of(lengths), np.dtype(np.int32), "cu_seq_lens")
        if "attention" in self.sampler.keys:
            fields["attention"] = ((segments[:, :, None] == segments[:, None]) & np.tri(self.width, dtype=bool))[
                :, None
            ]
        return fields

    def _finish_as_trax(
        self, arrays: dict[str, Any], cells: dict[str, Cells], pieces: Pieces, grid: ContiguousCells
    ) -> dict[str, Array]:
        """Add the observation after each row's last action, and make the tokens. Returns the tokens' own keys."""
        if self.options.final_observation and "observations" in arrays:
            self._add_following(arrays["observations"], self._has_following(pieces), grid)
            cells["observations"] = grid.widened(self._has_following(pieces))
        if not self.tokens:
            return {}
        tokens = self.tokens.encode(arrays["observations"], arrays["actions"], grid.widened(1).real, grid.real)
        for role in ("observations", "actions"):
            arrays[role] = tokens.pop(role)
            del cells[role]  # a step is several tokens
        return tokens

    def _has_following(self, pieces: Pieces) -> Mask:
        return self.ds.has_final[pieces.episodes] | (pieces.firsts + pieces.counts < self.ds.lengths[pieces.episodes])

    def _add_following(self, observations: Nested[Array], known: Mask, grid: ContiguousCells) -> None:
        last_steps = (grid.starts + grid.counts - 1)[known]

        def put(_: str, pair: list[Any]) -> None:
            array, column = pair
            following = narrowed(column.take(last_steps), array.dtype, "A final observation")
            array[known, (grid.leads + grid.counts)[known]] = following

        pair: list[Any] = [observations, next_observations(self.ds)]
        zip_leaves(put, pair)

    def _token_layout(self, vocab_size: int) -> TokenLayout:
        o, rest = self.options, (vocab_size, self.options.precision, self.options.max_range)
        return TokenLayout(
            serializer("observation_space", o.observation_space, self.sampler.columns.get("observations"), *rest),
            serializer("action_space", o.action_space, self.sampler.columns.get("actions"), *rest),
        )


def _require_compatible(options: PadOptions) -> None:
    has_tokens, has_spaces = options.vocab_size is not None, options.observation_space or options.action_space
    conflicts = {
        "Whole episodes are padded on one `side`. Choose one of: right, left.": options.side == "both",
        "Tokens end with the final observation. Use `preset` 'trax-ppo' with `vocab_size`.": (
            has_tokens and not options.final_observation
        ),
        "`observation_space` and `action_space` say how to make tokens. Give `vocab_size` too.": (
            has_spaces and not has_tokens
        ),
        "Trax's flat actions and tokens have a layout of their own. Leave out `layout`.": (
            options.layout != "steps" and (options.flat_actions or has_tokens)
        ),
        "Packed rows are padded on the right, and have no final observations. Leave out `side`, or `pack`.": (
            options.pack and (options.side == "left" or options.final_observation or options.flat_actions)
        ),
        "Only packed rows have segments. Set `pack`, or take those keys out of `names`.": (
            not options.pack and any(map(options.names.get, options.PACKED_ROLES))
        ),
    }
    for message, applies in conflicts.items():
        if applies:
            raise OptionError(message)
