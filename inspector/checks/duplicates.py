"""The check for episodes that are stored twice."""

from collections.abc import Callable
from functools import partial

import numpy as np

from inspector.analysis.fingerprints import Hashes, combine, first_equal, frequencies
from inspector.checks.facts import Facts, disagreement, require
from inspector.checks.features import continuous, require_continuous
from inspector.checks.findings import Severity
from inspector.checks.links import frozen_episodes
from inspector.checks.rule import Evidence, rule
from inspector.core.dataset import Dataset
from inspector.core.indices import Array, Indices, Mask

SURPRISE_BITS = 20  # a chance of one in a million, after allowing for the number of pairs of episodes
MEMORY = 3  # steps that a script may remember; longer pasts seldom recur, so they would tell nothing
MANY_STARTS = 10  # a deterministic expert may be run again and again from fewer starts


@rule("duplicate-episode", Severity.WARNING, spoils_fits=False)
def duplicate_episode(facts: Facts) -> Evidence | None:
    """An episode is stored more than once.

    Passed: no episode is stored twice.

    Why it matters: it counts double in training, and leaks into any validation split.

    How it is found: two episodes of 2 or more steps have equal observations, actions and rewards, with floats rounded
    to float32 so that a copy saved as text matches. Where states recur or the start is fixed, the policy must also be
    unlikely to repeat those actions by chance (2^-{SURPRISE_BITS} over all pairs of episodes), so short episodes do
    not count, and a deterministic policy is not checked.

    What to do: look for a file that was merged twice, or a seed that was used again.

    Repair: keeps the first of each, so that its rewards count once.
    """

    def unlikely(distinct: Mask) -> Mask:
        if not facts.action_columns:
            require_continuous(facts, "Equal episodes occur, but the dataset has no actions")
        starts = facts.obs_hashes[facts.firsts]
        return beyond_chance(distinct, starts, continuous(facts), lambda: facts.episode_sums(surprise(facts, distinct)))

    return copies_among(facts.ds, facts.episode_hashes, frozen_episodes(facts), unlikely)


def copies_among(ds: Dataset, hashes: Hashes, frozen: Mask, unlikely: Callable[[Mask], Mask]) -> Evidence | None:
    """Find the copies from one hash per episode, so that the hashes of several shards can be joined first."""
    originals = first_equal(hashes)
    distinct = originals == np.arange(ds.n_episodes)
    copies = ~distinct & (ds.lengths >= 2) & ~frozen
    if copies.any():
        telling = unlikely(distinct)[originals]
        require(telling.any(), "Equal episodes occur, but this policy would repeat itself by chance too.")
        copies &= telling
    if not copies.any():
        return None
    first = np.argmax(copies)
    return Evidence(
        f"Copies make up {copies.sum():,} of {ds.n_episodes:,} episodes ({ds.lengths[copies].sum():,} steps). "
        f"Episode {first:,} is a copy of episode {originals[first]:,}.",
        ds.offsets[:-1][copies],
        partial(ds.select, ~copies),
    )


def beyond_chance(distinct: Mask, starts: Hashes, is_continuous: bool | Mask, bits: Callable[[], Array]) -> Mask:
    """Mark the distinct episodes that the policy would hardly produce a second time. Shape (E,)."""
    own_start = np.zeros(len(distinct), bool)
    own_start[distinct] = frequencies(starts[distinct]) == 1
    if np.all(is_continuous) and own_start[distinct].all():
        return distinct
    return (own_start & is_continuous) | (bits() > SURPRISE_BITS + 2 * np.log2(len(distinct)))


def surprise(facts: Facts, distinct: Mask) -> Array:
    """Compute each action's information in bits, from how often it is taken in its state. Shape (N,)."""
    ds, states = facts.ds, facts.obs_hashes
    bits = np.log2(frequencies(states) / frequencies(combine(states, facts.action_hashes)))
    # A state that one episode alone visits says nothing of the policy, so it gets the mean of the others.
    rows = np.flatnonzero(np.repeat(distinct, ds.lengths))
    episodes = np.repeat(np.arange(ds.n_episodes, dtype=np.uint64), ds.lengths)[rows]
    alone = frequencies(states[rows]) == frequencies(combine(states[rows], episodes))
    if not alone.all():
        bits[rows[alone]] = bits[rows[~alone]].mean()
    elif distinct.sum() >= MANY_STARTS:
        # Only an episode's returns to a state can then show a deterministic policy. With none, any action may come.
        again = rows[frequencies(states[rows]) > 1]
        bits[rows] = np.append(bits[again], _action_entropy(facts)).mean()
    return bits * _left_to_chance(facts, rows)


def _left_to_chance(facts: Facts, rows: Indices) -> float:
    """Compute the share of the actions' randomness that remains once the steps before are known too."""
    rows = rows[rows >= MEMORY]
    past = combine(facts.obs_hashes[rows], *(facts.step_hashes[rows - back] for back in range(1, MEMORY + 1)))
    recurring, actions = frequencies(past) > 1, facts.action_hashes[rows]
    by_past, by_state = (disagreement(known, actions)[recurring].sum() for known in (past, facts.obs_hashes[rows]))
    return min(1.0, by_past / by_state) if by_state else 1.0


def _action_entropy(facts: Facts) -> float:
    return float(np.log2(facts.ds.n_steps / frequencies(facts.action_hashes)).mean())
