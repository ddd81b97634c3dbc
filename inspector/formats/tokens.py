"""Rollouts of a language model: an episode per completion, and a step per generated token.

The action is the token, and the observation is the token before it. The names are those of TRL, verl and Atropos.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from inspector.containers.tree import Tree
from inspector.core.assumption import Assumption
from inspector.core.column import ArrayColumn
from inspector.core.display import count
from inspector.core.episode import End
from inspector.core.errors import MappingError
from inspector.core.indices import Array, Indices, Mask, offsets_of
from inspector.formats.completions import Completion, first_cell, named_parts, split_completions
from inspector.loader.aliases import role_of
from inspector.loader.layout import Layout
from inspector.loader.nodes import has_rows, opened
from inspector.loader.options import Options
from inspector.loader.raw_table import in_items, raw_table
from inspector.loader.records import cell_columns

NAME = "tokens"
USES = ("fields",)

# In each list, an earlier name wins.
_COMPLETIONS = (
    *("completion_ids", "responses", "response_ids", "response_tokens", "completion_tokens", "response_tensors"),
    *("completions", "completion", "response", "output_ids", "target_ids", "target"),
)
_PROMPTS = (
    *("prompt_ids", "prompts", "prompt_tokens", "prompt_token_ids", "queries", "query_ids", "query_tensors"),
    *("prompt", "query", "input_ids"),
)
_SEQUENCES = ("tokens", "input_ids", "sequences", "token_ids")  # the prompt and the completion together
# The score comes before the reward, because trainers subtract a KL penalty from the latter.
_SCORES = ("token_level_scores", "rm_scores", "scores", "score", "rewards", "reward", "token_level_rewards")
_GENERATED_MASKS = ("response_mask", "tool_mask", "env_mask", "loss_mask", "action_mask", "masks", "mask")
_TEXTS = (("prompt", "completion", "advantage"), ("input", "output", "score"))  # TRL's and verl's logs
_GROUPS = ("group", "uid", "group_id")
_FINISH_REASONS = {"stop": End.TERMINATED, "length": End.TRUNCATED}
_NO_TOKEN = -1


class _Names(NamedTuple):
    tokens: str
    prompt: str | None  # None if `tokens` begins with the prompt
    is_text: bool = False


class _Sequence(NamedTuple):
    """The prompt and the completion end to end. Every other array of a completion is aligned with their end."""

    tokens: Array
    real: Mask  # false on padding
    steps: Indices  # the positions of the generated tokens
    start: int  # the position at which the stored completion begins


def matches(tree: Tree, options: Options) -> bool:
    return tree.kind != "folder" and _names(named_parts(tree), options) is not None


def matches_list(items: Sequence[Any], options: Options) -> bool:
    return _names(named_parts(items[0]), options) is not None


def layout(node: Any, options: Options) -> Layout:
    names = _names(named_parts(node if isinstance(node, Tree) else node[0]), options)
    assert names is not None
    completions, notes = split_completions(node, names.tokens, names.prompt), list[str]()
    keys = list(dict.fromkeys(key for one in completions for key in one.values))
    chosen = options.fields.get("reward", [key for key in _SCORES if key in keys])
    reward = next((key for key in chosen if key in keys), None)
    if names.is_text:
        notes.append("The completions are stored as text, without their tokens, so each is an episode of one step.")
        prompts = [str(one.values.get(names.prompt or "")) for one in completions]
        steps = {name: [np.array([one.values.get(name or "")], object) for one in completions] for name in names[:2]}
        observation, used = names.prompt, set(steps)
    else:
        completions, sequences, used = _sequences(completions, names, options, notes)
        prompts = [" ".join(map(str, one.tokens[: one.start][one.real[: one.start]].tolist())) for one in sequences]
        observation = names.prompt if options.fields.get("observation") == (names.prompt,) else "previous_token"
        steps = _steps(completions, sequences, [key for key in keys if key not in used], reward, notes)
        steps[names.tokens] = [one.tokens[one.steps] for one in sequences]
        steps[observation] = [_previous_tokens(one) for one in sequences]
    labels = {key: [_label(one.values.get(key)) for one in completions] for key in keys if key not in {*used, *steps}}
    group = next((labels[key] for key in _GROUPS if key in labels), None)
    labels = {"group": group or _groups(completions, prompts, steps[names.tokens])} | labels
    if any(prompts):
        labels["prompt_ids" if "prompt" in labels and not names.is_text else "prompt"] = prompts
    if names.is_text and observation == "prompt":
        steps["prompt_text"], observation = steps.pop("prompt"), "prompt_text"
    if reward is None and not options.fields.keys() & {"reward"}:
        notes.append("No score was found, so there are no rewards. If a field holds one, name it in `fields`.")
    offsets = offsets_of([len(tokens) for tokens in steps[names.tokens]])
    columns = in_items({name: ArrayColumn(np.concatenate(parts)) for name, parts in steps.items()}, offsets)
    table = raw_table(columns | {name: cell_columns(cells, name) for name, cells in labels.items()})
    ends = [_FINISH_REASONS.get(str(one.values.get("finish_reason")), End.UNKNOWN) for one in completions]
    fields = {"observation": observation, "action": names.tokens, "reward": reward}
    return Layout(table, fields, lengths=np.diff(offsets), ends=ends, assumptions=notes)


def _names(parts: Mapping[str, Any], options: Options) -> _Names | None:
    """Find the fields that hold the tokens. With `format`, the user's observation and action may have any names."""

    def find(names: Sequence[str], kind: Any = int | np.integer) -> str | None:
        values = ((name, opened(parts, name)) for name in names if name in parts)
        return next((n for n, v in values if (has_rows(v) or kind is str) and isinstance(first_cell(v), kind)), None)

    is_forced = options.format == NAME
    if not is_forced and parts.keys().isdisjoint((*_COMPLETIONS, *_SEQUENCES, "output")):
        return None
    if not is_forced and any(role_of(name) in ("observation", "action") for name in _others(parts)):
        return None  # these are the steps of an environment, which merely has tokens among its fields
    given = {role: options.fields.get(role, ()) if is_forced else () for role in ("observation", "action")}
    prompt, tokens = find([*given["observation"], *_PROMPTS]), find([*given["action"], *_COMPLETIONS])
    if tokens and (is_forced or _holds_sequences(parts, tokens, prompt)) and (prompt or find(_SEQUENCES)) != tokens:
        if prompt := prompt or find(_SEQUENCES):
            return _Names(tokens, prompt)
        if is_forced or _masks(parts, tokens) or "response_mask" in parts:
            return _Names(tokens, None)
    if (tokens := find(_SEQUENCES)) and any(name in parts for name in _GENERATED_MASKS):
        return _Names(tokens, None)
    texts = (own for own in _TEXTS if own[0] in parts and find(own[1:2], str) and own[2] in parts)
    return next((_Names(own[1], own[0], is_text=True) for own in texts), None)


def _others(parts: Collection[str]) -> list[str]:
    return [name for name in parts if name not in (*_GENERATED_MASKS, *_PROMPTS, *_COMPLETIONS, *_SEQUENCES)]


def _holds_sequences(parts: Mapping[str, Any], tokens: str, prompt: str | None) -> bool:
    """Tell rollouts from a table with one number per row, such as a count of `completion_tokens` or a class."""
    is_flat = getattr(parts[tokens], "ndim", None) == 1
    return not is_flat or not (getattr(parts, "kind", "") == "table" or getattr(parts.get(prompt or ""), "ndim", 1) > 1)


def _masks(keys: Collection[str], tokens: str) -> list[str]:
    """List the fields that tell a completion's tokens from its padding."""
    known = ("completion_mask", f"{tokens}_attention_mask", f"{tokens}_mask", "attention_mask", "padding_mask")
    return [name for name in known if name in keys and name not in _GENERATED_MASKS]


def _sequences(
    completions: list[Completion], names: _Names, options: Options, notes: list[str]
) -> tuple[list[Completion], list[_Sequence], set[Any]]:
    """Apply the masks. Give the completions that have a generated token, their sequences, and the fields used."""

    def arrays(name: str | None) -> list[Array]:
        return [_vector(one.values, name) if name else np.zeros(0, np.int64) for one in completions]

    keys, tokens, prompts = completions[0].values, arrays(names.tokens), arrays(names.prompt)
    if all(len(p) > len(t) and np.array_equal(p[len(p) - len(t) :], t) for p, t in zip(prompts, tokens, strict=True)):
        prompts = [p[: len(p) - len(t)] for p, t in zip(prompts, tokens, strict=True)]  # they were whole sequences
    whole = [np.concatenate(pair).astype(np.int64) for pair in zip(prompts, tokens, strict=True)]
    real = [own >= 0 for own in whole]
    generated = [np.arange(len(own)) >= len(prompt) for own, prompt in zip(whole, prompts, strict=True)]
    masks = [name for name in (*_masks(keys, names.tokens), *_GENERATED_MASKS, "prompt_mask") if name in keys]
    of_prompt = {"prompt_mask"}
    if "attention_mask" in masks and list(map(len, arrays("attention_mask"))) == list(map(len, prompts)):
        of_prompt.add("attention_mask")
    for name in masks:
        values = arrays(name)
        has_labels = any((own == -100).any() for own in values)  # then the rest are token ids, which may be 0
        for at, own in enumerate(values):
            target = generated[at] if name in _GENERATED_MASKS else real[at]
            target = target[: len(prompts[at])] if name in of_prompt else target
            if len(own) > len(target) or (len(own) < len(tokens[at]) and names.prompt and name not in of_prompt):
                raise MappingError(f"{name} has {len(own):,} values in completion {at:,}, which do not fit its tokens.")
            uncovered = len(target) - len(own)
            target[uncovered:] &= own != -100 if has_labels else (own == 0) == (name == "padding_mask")
            target[:uncovered] &= name not in _GENERATED_MASKS
    if "sequence_lengths" in keys and names.prompt == "queries":  # TRL's PPO: the position of the last real token
        for own, prompt, last in zip(real, prompts, arrays("sequence_lengths"), strict=True):
            own[len(prompt) + int(last[0]) + 1 :] = False
    elif set(masks) <= of_prompt and options.padding is None and _are_equally_long(completions, tokens):
        _mask_trailing_padding(tokens, real, notes)
    steps = [np.flatnonzero(a & b) for a, b in zip(real, generated, strict=True)]
    kept = [at for at, own in enumerate(steps) if len(own)]
    if not kept:
        raise MappingError("Its masks leave no generated token. Check that they are 1 on the tokens to train on.")
    if n_empty := len(steps) - len(kept):
        notes.append(f"Left out, as no generated token is unmasked: {count(n_empty, 'completion')}.")
    sequences = [_Sequence(whole[at], real[at], steps[at], len(prompts[at]) or int(steps[at][0])) for at in kept]
    return [completions[at] for at in kept], sequences, {*names[:2], *masks, "input_ids"}


def _vector(values: Mapping[str, Any], name: str) -> Array:
    if (array := _numbers(values.get(name))) is None or array.ndim > 1:
        raise MappingError(f"{name} is missing from a completion, or is no list of numbers. Save the rollouts again.")
    return np.atleast_1d(array)


def _numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" else None


def _are_equally_long(completions: list[Completion], tokens: list[Array]) -> bool:
    """Tell whether the completions of each batch have one length, as padding would give them."""
    widths = {(one.batch, len(own)) for one, own in zip(completions, tokens, strict=True)}
    return len(widths) == len({one.batch for one in completions}) < len(completions)


def _mask_trailing_padding(tokens: list[Array], real: list[Mask], notes: list[str]) -> None:
    """Mask the pad token where there is no mask: it is the token that equally long completions repeat at their end."""
    repeated = [int(own[-1]) for own in tokens if len(own) > 1 and own[-1] == own[-2] >= 0]
    if not repeated:
        return
    pad = max(set(repeated), key=repeated.count)
    for own, mask in zip(tokens, real, strict=True):
        mask[len(mask) - len(own) + len(np.trim_zeros(own != pad, "b")) :] = False
    text = (
        f"There is no mask, so token {pad} at the end of a completion is taken as padding. If it is also the "
        "end-of-text token, those completions are one step short."
    )
    notes.append(Assumption(text, {"padding": "none"}))


def _previous_tokens(one: _Sequence) -> Array:
    context = np.append(_NO_TOKEN, one.tokens[one.real])
    return context[np.cumsum(one.real)[one.steps] - 1]


def _steps(
    completions: list[Completion], sequences: list[_Sequence], keys: list[str], reward: str | None, notes: list[str]
) -> dict[Any, list[Array]]:
    """Gather the fields that have a number for each token, such as log-probabilities, at the generated tokens."""
    steps: dict[Any, list[Array]] = {}
    for key in keys:
        arrays: list[Any] = [_numbers(one.values.get(key)) for one in completions]
        pairs = list(zip(arrays, sequences, strict=True))
        if not all(_has_token_axis(*pair) for pair in pairs) or all(own.size == 1 for own in arrays):
            continue
        if key != reward:
            steps[key] = [own[one.steps - len(one.tokens)] for own, one in pairs]
            continue
        steps[key] = [_token_rewards(*pair) for pair in pairs]
        if n_lost := sum(np.nan_to_num(own[~one.real[-len(own) :]]).any() for own, one in pairs):
            notes.append(f"{key} is not 0 on the padding of {count(n_lost, 'completion')}. Returns leave that out.")
    turns = [np.cumsum(np.diff(np.cumsum(one.real)[one.steps], prepend=len(one.real)) > 1) for one in sequences]
    if any(own[-1] for own in turns):
        steps.setdefault("turn", turns)
        notes.append("Masked tokens inside a completion, such as a tool's reply, are no steps. `turn` counts the gaps.")
    return steps


def _has_token_axis(values: Array | None, one: _Sequence) -> bool:
    """Tell whether there is a value for each token of the completion, or of the sequence with or without its first."""
    n = len(one.tokens)
    return values is not None and values.ndim == 1 and len(values) in (n - one.start, n, max(n - 1, n - one.start))


def _token_rewards(rewards: Array, one: _Sequence) -> Array:
    """Give each step its reward, plus that of the masked tokens after it: verl may put the score on a tool's reply."""
    first = len(one.tokens) - len(rewards)
    return np.add.reduceat(np.where(one.real[first:], rewards, 0), one.steps - first)


def _label(value: Any) -> Any:
    """Unwrap a single number that is stored with axes of 1."""
    return array.reshape(())[()] if (array := _numbers(value)) is not None and array.size == 1 else value


def _groups(completions: list[Completion], prompts: list[str], tokens: list[Array]) -> list[str]:
    """Name each set of completions that share a batch, a training step and a prompt.

    The name is a digest of the group's content, because numbers would recur when several files are opened as one.
    """
    keys = [(one.batch, str(one.values.get("step")), prompt) for one, prompt in zip(completions, prompts, strict=True)]
    digests: dict[Any, Any] = defaultdict(hashlib.blake2s)
    for key, own in zip(keys, tokens, strict=True):
        digests[key].update(repr((key, own.tolist())).encode())
    return [f"g{digests[key].hexdigest()[:10]}" for key in keys]
