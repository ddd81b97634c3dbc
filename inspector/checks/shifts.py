"""Checks that actions and rewards sit on the row of the observation that they belong to.

Each compares a row with its neighbours. It passes only if the row's own values fit better: a tie is not checked.
"""

from functools import partial

from inspector.checks import alignment, edits
from inspector.checks.facts import CannotCheckError, Facts, require
from inspector.checks.features import action_features, continuous, features
from inspector.checks.findings import Severity
from inspector.checks.rule import Evidence, rule
from inspector.core.indices import Indices

CLEAR_LEAD = 0.7  # of its rival's error is left by a fit that is clearly the better one
GAIN_LEAD = 3  # times the own action's best gain, compounded; under a policy that sees more than is stored, both gain
FREE_ACTION = 0.1  # of an action's variation is not set by the state, or a shift cannot show
REVEALED = 0.1  # of that is explained by the observation before, if the action caused the change
DISCRETE_LEAD = 4  # times as much is told about the next row's action as about the row's own
REWARD_LEAD = 0.6  # of the own row's error is left by a neighbour. Curved rewards fit either row badly, hence less
DISCRETE_REWARD_LEAD = 0.1  # counting has no such excuse
EXACT_REWARD = 0.01  # a smaller error, relative to the rewards' spread or as a share of pairs, is already a fit

_HIDDEN = "The actions are a function of the state, which hides a shift."
_LAGGING = "Actions follow from the observation before their own: the policy lags, or they are stored late."
_UNDECIDED = "Neither a row's own action nor the next row's explains clearly better how the observation changes."


@rule("action-shift", Severity.WARNING)
def action_shift(facts: Facts) -> Evidence | None:
    """Each action is stored one row late.

    Passed: actions are on the row of their observation.

    Why it matters: cloning learns the action that led to a state, instead of the one to take in it.

    How it is found: the next row's action explains how the observation changes, and the row's own action does not.
    A policy that merely reacts to the change, and a delayed actuator, are told apart from this. Actions that the
    environment clips are tried at round limits. Where both rows fit
    alike, as under some deterministic policies, it is not checked.

    What to do: store the observation from before the step with each action, or load with `stored_late`.

    Repair: moves the actions back a row; extras stay. Each episode's last action was never stored, so that step goes,
    with its reward and any termination. The step before it did not end the task, so it is marked truncated.
    """
    facts.require_actions()
    facts.require_unspoiled()
    rows = alignment.inner_steps(facts, before=1, after=1)
    if not continuous(facts):
        return _counted_action_shift(facts, rows)
    try:
        return _fitted_action_shift(facts, rows)
    except CannotCheckError:
        if (found := alignment.exact_when_clipped(facts, rows)) is None:
            raise
    sign = f"the next row's action, once clipped to ±{found[0]:g}, explains exactly how the observation changes"
    return _late_actions(facts, f"{sign}, and the row's own does not", features(facts).focus(found[1]))


@rule("reward-shift", Severity.WARNING)
def reward_shift(facts: Facts) -> Evidence | None:
    """Each reward is stored one row off.

    Passed: rewards are on the row of their action.

    Why it matters: credit goes to the wrong action.

    How it is found: the reward is fitted from the observation, the action and the next observation. A neighbouring
    row leaves under {REWARD_LEAD:.0%} of its own row's error. Sparse rewards, and rewards of the state alone, fit
    either row, and are not checked.

    What to do: store each reward with the action that earned it, or load with `stored_late`.

    Repair: moves the rewards by a row, and drops the step of each episode that is left without one. If that is the
    last, any termination goes with it. The step before it did not end the task, so it is marked truncated.
    """
    rewards = facts.rewards
    facts.require_actions()
    facts.require_unspoiled()
    rows = alignment.inner_steps(facts, before=1, after=2)
    require(rewards[rows].min() < rewards[rows].max(), "The rewards do not vary inside episodes.")
    fitted = continuous(facts)
    errors = (alignment.fitted_reward_errors if fitted else alignment.counted_reward_errors)(facts, rows)
    offset = min((-1, 1), key=errors.__getitem__)
    own, other = errors[0], errors[offset]
    if own < CLEAR_LEAD * other:
        return None
    if fitted and other < REWARD_LEAD * own:
        own, curved = alignment.lenient_reward_errors(facts, rows)
        require(curved >= CLEAR_LEAD * own, "The reward is no linear function of the step, so fits cannot tell.")
        own = min(own, curved)
    require(
        own > EXACT_REWARD and other < (REWARD_LEAD if fitted else DISCRETE_REWARD_LEAD) * own,
        "The rewards fit a neighbouring row about as well as their own, which hides a shift.",
    )
    require(offset < 0 or _actions_aligned(facts), "Rewards seem early, but late actions or observations may be why.")
    return Evidence(
        f"Each reward seems to belong to the {'previous' if offset < 0 else 'following'} row: that row's step "
        f"predicts it with {_less(other / own)} than its own.",
        repair=partial(edits.realign, facts.ds, "rewards", -offset),
        proven=False,
        focus=("reward", 0),
        caution=edits.lost_reward(facts.ds, facts.firsts if offset < 0 else facts.lasts),
    )


def _actions_aligned(facts: Facts) -> bool:
    try:
        return action_shift.test(facts) is None
    except CannotCheckError:
        return False


def _fitted_action_shift(facts: Facts, rows: Indices) -> Evidence | None:
    require(action_features(facts, rows[:1]).size, "The actions are constant, or free text.")
    own, following = alignment.change_errors(facts, rows)
    free, revealed, earlier_left = alignment.policy_fit(facts, rows)
    require((free > FREE_ACTION).any(), _HIDDEN)
    own_left, next_left = (own / following).min(), (following / own).min()
    if own_left < min(CLEAR_LEAD, next_left):
        require(earlier_left >= CLEAR_LEAD, _LAGGING)
        return None
    require(own_left >= CLEAR_LEAD and next_left < min(CLEAR_LEAD, own_left**GAIN_LEAD), _UNDECIDED)
    # A reactive policy's next action reveals the change too, but then the observation before adds nothing to it.
    require(revealed[free > FREE_ACTION].max() >= REVEALED, _UNDECIDED)
    return _late_actions(
        facts,
        f"the next row's action predicts how the observation changes with {_less(next_left)} than the row's own",
        features(facts).focus(int((following / own).argmin())),
    )


def _counted_action_shift(facts: Facts, rows: Indices) -> Evidence | None:
    """Find a shift among discrete states. A policy sees one state, so a step's other state reveals only its cause."""
    previous, own, following = (alignment.action_information(facts, rows, offset) for offset in (-1, 0, 1))
    require(max(own.free, following.free) > FREE_ACTION, _HIDDEN)
    if following.significant and following.share > max(DISCRETE_LEAD * own.share, previous.share):
        told = f"{following.share:.0%} of the variation in the next row's action"
        return _late_actions(facts, f"a step's outcome explains {told}, and {max(own.share, 0):.0%} in its own", None)
    if own.significant and own.share > following.share:
        return None
    raise CannotCheckError(_UNDECIDED)


def _late_actions(facts: Facts, sign: str, focus: tuple[str, int] | None) -> Evidence:
    repair = partial(edits.realign, facts.ds, "actions", 1)
    return Evidence(
        f"Each action seems to belong to the previous row: {sign}.",
        repair=repair,
        proven=False,
        focus=focus,
        caution=edits.lost_reward(facts.ds, facts.lasts),
    )


def _less(left: float) -> str:
    return f"{min(1 - left, 0.99):.0%} less error"
