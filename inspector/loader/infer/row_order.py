"""Infer the order of the rows: interleaved environments, episodes that are stored in pieces, and shuffled steps."""

import numpy as np

from inspector.core.indices import Array, Indices
from inspector.loader.aliases import LIKELY, LOOSE, tier_of
from inspector.loader.build.timeline import changes, ranks
from inspector.loader.errors import UnmappedError
from inspector.loader.fields import words
from inspector.loader.infer.draft import Draft, without_roles
from inspector.loader.layout import blank_rows, equal_rows
from inspector.loader.verify import (
    LINKED,
    Verdict,
    Witnesses,
    features,
    judge_boundaries,
    judge_order,
    link_share,
    roughness,
)

_MOST_ENVS = 128
_TELLING_TICKS = 8  # fewer numbers than this are evenly spaced by chance
_AS_STORED = {"row_order": "stored"}
_RUN_WORDS = {"seed", "run", "trial", "rank", "actor", "agent", "process"}


def refuse_n_step_rows(draft: Draft) -> Draft:
    """Ask about rows whose next observation lies several steps on, because their rewards are sums."""
    is_stated = {"reward", "next_observation"} & draft.options.fields.keys()
    if not draft.has("next_observation") or draft.steps.frame.is_grid or is_stated:
        return draft
    witnesses = Witnesses(draft.layout)
    if draft.options.n_envs is not None or witnesses.has_links or not (lag := _linked_lag(witnesses)):
        return draft
    # Interleaved environments have such a lag too. In n-step rows, neighbours belong to one episode.
    now, following = witnesses.sample, features(witnesses.next or {}, witnesses.cells)
    step, ended = draft.steps.read("step"), draft.steps.ended
    pairs = np.flatnonzero(ended[1 : len(now)] & ended[: len(now) - 1]) if ended is not None else np.empty(0, int)
    shares_ends = len(pairs) > 1 and equal_rows(following[pairs], following[pairs + 1]).mean() > 0.75
    is_counted = step is not None and np.mean(np.diff(step[: len(now)]) == 1) > 0.75
    near, far = (roughness(now[:-gap], now[gap:]) or 1 for gap in (1, lag))
    if not (shares_ends or is_counted or (near < 0.5 and near < 1.5 * far)):
        return draft
    raise UnmappedError(
        f"Each {draft.name('next_observation')} is the observation {lag} steps on, so the rows are {lag}-step "
        "transitions. If their rewards are sums, returns would come out too large. In `fields`, leave next_observation "
        "unused, and the reward too unless it is each step's own.",
        [
            ("The rewards are sums, so there are no returns", without_roles("next_observation", "reward")),
            ("Each reward is the step's own", without_roles("next_observation")),
        ],
    )


def _linked_lag(witnesses: Witnesses) -> int | None:
    """Find the lag above 1 at which next_observation[t] is observation[t + lag], or return None."""
    now, following = witnesses.sample, features(witnesses.next or {}, witnesses.cells)
    lags = range(2, min(_MOST_ENVS, len(now) // 3) + 1) if now.size else ()
    # One number of each row rules out most lags at little cost.
    likely = (
        lag for lag in lags if now.dtype != following.dtype or np.mean(following[:-lag, -1] == now[lag:, -1]) > 0.25
    )
    least_share = max(LINKED, 2 * (witnesses.link_share or 0))
    return next((lag for lag in likely if link_share(now, following, lag) > least_share), None)


def separate_environments_in_items(draft: Draft) -> Draft:
    """Separate interleaved environments before items are joined, since each continues from its own last row."""
    has_items = draft.field("observation").offsets is not None and len(draft.steps.frame.lengths) > 1
    return separate_environments(refuse_n_step_rows(draft)) if has_items else draft


def separate_environments(draft: Draft) -> Draft:
    """Detect interleaved environments in flat rows, from an id field or from a fixed stride."""
    if draft.steps.frame.is_grid or draft.layout.n_envs > 1 or draft.has("env"):
        return draft
    return _by_id(draft) or _by_stride(draft) or draft


def _without_ids(draft: Draft) -> Draft:
    """Return the draft with its rows in stored order, ignoring the episode ids."""
    return draft.changed({"episode": None}, row_order="stored") if draft.has("episode") else draft


def _by_id(draft: Draft) -> Draft | None:
    """Give the `env` role to a field that numbers environments, agents or runs, if the rows support that."""
    runs = [name for name in draft.unassigned if _names_a_run(name)] if draft.has("episode") else []
    for name in dict.fromkeys([*draft.named_like("env"), *runs]) if draft.can_assign("env") else ():
        ids = draft.values(name)
        if ids is None or ids.dtype.kind == "f" or not 1 < (codes := ranks(ids)).max() + 1 < len(ids) / 1.5:
            continue
        proposed = draft.changed({"env": name})
        if draft.has("episode") and _counts_episodes_anew(draft, codes):
            text = f"{draft.name('episode')} is taken to count anew for each {name}."
            return proposed.assuming(text, without_roles("env"))
        switches = np.mean(codes[1:] != codes[:-1])
        changes_at_ends = np.isin(np.flatnonzero(np.diff(codes)) + 1, draft.steps.offsets()).all() and (
            not draft.has("episode") or draft.steps.timeline.n > 2 * len(draft.steps.offsets())
        )
        if changes_at_ends or name not in draft.named_like("env"):
            continue
        verdict = judge_order(_without_ids(draft).layout, _without_ids(proposed).layout)
        alternates = switches > 0.7 and (tier_of(name) == LIKELY or "agent" not in words(name))
        if (verdict is Verdict.CONFIRMED and switches > 0.02) or (verdict is Verdict.UNKNOWN and alternates):
            text = f"{name} is taken to tell parallel environments or agents apart."
            return proposed.assuming(text, without_roles("env") | {"n_envs": 1})
        if verdict is Verdict.UNKNOWN and switches > 0.7:
            raise UnmappedError(
                f"{name} changes on most rows, which may be the steps of several agents or of one. In `fields`, name "
                "it as env to give each its own episodes, or leave env unused.",
                [
                    (f"Each {name} has its own episodes", {"fields": {"env": name}}),
                    ("One sequence of steps", without_roles("env")),
                ],
            )
    return None


def _names_a_run(name: str) -> bool:
    """Tell whether a name identifies a run, as `seed` and `actor_id` do and `actor_loss` does not."""
    named = [word for word in words(name) if word not in ("id", "idx", "index", "num", "number", "no", "name")]
    return bool(named) and named[-1] in _RUN_WORDS


def _counts_episodes_anew(draft: Draft, runs: Array) -> bool:
    """Tell whether several runs reuse the same episode ids, so that the run is needed to tell episodes apart."""
    episodes, step = ranks(draft.steps.read("episode")), draft.steps.read("step")
    n_episodes = len(np.unique(runs * (episodes.max() + 1) + episodes))
    if not episodes.max() + 1 < n_episodes < len(runs):
        return False
    if np.count_nonzero(np.diff(runs)) > runs.max():  # mixed runs need the counter as proof
        return step is not None and n_episodes == np.count_nonzero(step == step.min())
    return step is None and not draft.steps.flags and len(np.unique(runs[episodes == 0])) > (runs.max() + 1) / 2


def _by_stride(draft: Draft) -> Draft | None:
    """Find environments that alternate row by row, with no id."""
    if draft.options.n_envs is not None or draft.has("episode") or draft.steps.timeline.n < 8:
        return None
    witnesses = Witnesses(draft.layout)
    now, lags = witnesses.sample, range(2, min(_MOST_ENVS, len(witnesses.sample) // 3) + 1)
    if witnesses.has_links:
        return None
    counts = [
        count for name, count in draft.saved_integers.items() if words(name)[-2:] in (("n", "envs"), ("num", "envs"))
    ]
    if witnesses.next is not None:
        lag = _linked_lag(witnesses)
        why = f"each next observation is the observation {lag} rows on"
        return None if lag is None else _interleaved(draft, lag, why)
    step = draft.steps.read("step")[: len(now)] if draft.has("step") else None
    if step is not None and np.mean(np.diff(step) == 0) > 0.3:
        lag = next((lag for lag in lags if np.mean(step[lag:] - step[:-lag] == 1) > 0.75), None)
        return None if lag is None else _interleaved(draft, lag, f"{draft.name('step')} rises by 1 every {lag} rows")
    if now.dtype.kind != "f" or (witnesses.roughness or 0) < 0.8:
        return None
    tried = [lag for lag in counts if lag in lags] or lags[:31]
    rough = {lag: roughness(now[:-lag, :16], now[lag:, :16]) or 1 for lag in tried}
    lag = min(rough, key=rough.__getitem__, default=None)
    if lag is None or not 0.001 < rough[lag] <= 0.5 * (witnesses.roughness or 0):
        return None
    if lag in counts:
        return _interleaved(draft, lag, f"the source says so, and observations change gradually every {lag} rows")
    raise UnmappedError(
        f"The observation jumps from row to row, but changes gradually every {lag} rows, as if {lag} environments "
        "took turns. Give their number as `n_envs`, or 1 to keep the rows as they are.",
        [(f"{lag} environments", {"n_envs": lag}), ("One environment", {"n_envs": 1})],
    )


def _interleaved(draft: Draft, n_envs: int, why: str) -> Draft:
    text = f"The rows are taken to alternate between {n_envs} environments, because {why}."
    return draft.changed(n_envs=n_envs).assuming(text, {"n_envs": 1})


def sort_rows(draft: Draft) -> Draft:
    """Regroup rows by episode id, and sort them by a counter or clock that shows them to be shuffled."""
    if draft.options.row_order == "step" and draft.can_assign("step") and (clocks := draft.named_like("step")):
        return draft.changed({"step": clocks[0]})
    if draft.options.row_order is not None or draft.steps.frame.is_grid:
        return draft
    draft = _gathered(draft) if draft.has("episode") else draft
    names = [draft.name("step")] if draft.has("step") else draft.named_like("step") if draft.can_assign("step") else []
    for name in names:
        step = draft.steps.read("step") if draft.has("step") else draft.values(name)
        if step is None or step.dtype.kind not in "iuf" or blank_rows(step).any():
            continue
        falls = np.setdiff1d(np.flatnonzero(step[1:] < step[:-1]) + 1, draft.steps.timeline.bounds, assume_unique=True)
        in_pieces = draft.layout.row_order == "episode" and draft.has("step")
        if not len(falls) and not in_pieces:
            return draft  # the rows are in order, whatever another field says
        if (proposed := _sorted(draft, name, step, falls)) is not None:
            return proposed
    return draft


def _gathered(draft: Draft) -> Draft:
    """Bring the rows of each episode id together, unless an id that reappears begins a new episode."""
    steps, timeline = draft.steps, draft.steps.timeline
    starts = timeline.bounds[:-1]
    stretches = np.searchsorted(steps.unpadded.bounds, starts, side="right")
    ids = ranks(steps.ids(timeline)[starts])
    order = np.lexsort((ids, stretches))
    reappears = ~changes(ids[order], stretches[order])[1:]
    before, after = timeline.bounds[1:][order[:-1][reappears]] - 1, starts[order[1:][reappears]]
    if not len(after):
        return draft
    gathered, name = draft.changed(row_order="episode"), draft.name("episode")
    if (step := steps.read("step")) is not None:
        return draft if np.all(step[after] == step.min()) and np.all(step[starts] == step.min()) else gathered
    if steps.ended is not None and steps.ended[before].all():
        return draft
    verdict = Witnesses(draft.layout).judge_gaps(timeline.cells(before), timeline.cells(after))
    if verdict is Verdict.CONTRADICTED or len(starts) > timeline.n / 2:
        text = f"Rows with the same {name} are taken as one episode, even where they lie apart."
        return gathered.assuming(text, _AS_STORED)
    if verdict is Verdict.CONFIRMED:
        text = f"Where a value of {name} returns, a new episode is taken to begin."
        return draft.assuming(text, {"row_order": "episode"})
    raise UnmappedError(
        f"Values of {name} return after other rows. Those rows may continue the episode, or begin a new one, as when "
        "two runs were appended. Say which with `row_order`.",
        [("Each return begins a new episode", _AS_STORED), (f"One episode for each {name}", {"row_order": "episode"})],
    )


def _n_inner_ends(draft: Draft) -> int:
    """Count the end flags that are not on the last row of an item or an id."""
    ended = draft.steps.ended
    return 0 if ended is None else int(ended.sum() - ended[draft.steps.timeline.bounds[1:] - 1].sum())


def _sorted(draft: Draft, name: str, step: Array, falls: Indices) -> Draft | None:
    """Sort by a counter or clock. Return None if it merely restarts, or the rows are already in time order."""
    is_counter = draft.has("step") or tier_of(name) == LIKELY
    counts_up = np.mean(np.diff(step) == 1) + len(falls) / len(step) > 0.75
    starts_over = counts_up and np.all(step[falls] == step.min()) and len(falls) > (not draft.has("episode"))
    if starts_over or (not is_counter and len(falls) < len(step) / 10):
        return None
    proposed = draft.changed({} if draft.has("step") else {"step": name}, row_order="step")
    bounds = proposed.steps.timeline.bounds
    ticks = np.delete(np.diff(proposed.steps.read("step")), bounds[1:-1] - 1)
    if not len(ticks) or np.any(ticks <= 0) or (not len(falls) and len(bounds) == len(draft.steps.timeline.bounds)):
        return None
    # A counter that was set back, or that starts over in each rollout, leaves a gap or lets the steps go on.
    if counts_up and len(falls) and (np.ptp(ticks) or judge_boundaries(draft.layout, falls) is Verdict.CONTRADICTED):
        return None
    if not draft.has("step") and (len(ticks) < _TELLING_TICKS or _n_inner_ends(proposed) > _n_inner_ends(draft) == 0):
        return None
    verdict = judge_order(draft.layout, proposed.layout, by_counter=False) if len(falls) else Verdict.UNKNOWN
    if verdict is Verdict.CONTRADICTED:  # a counter gives way only to next observations
        links = [Witnesses(one.layout).link_share or 0 for one in (draft, proposed)]
        if not is_counter or links[0] > max(LINKED, links[1]):
            return None
    # Of sorted random numbers, such as each step's duration, only about a third lie within half a gap of the usual.
    is_steady = np.mean(abs(ticks / np.median(ticks) - 1) < 0.5) > 0.75
    is_trusted = draft.has("step") or (not np.ptp(ticks) if is_counter else is_steady and words(name) != ("index",))
    if is_trusted or verdict is Verdict.CONFIRMED:
        by = f"{draft.name('episode')}, then by {name}" if draft.has("episode") else name
        return proposed.assuming(f"The rows are out of order, so they were sorted by {by}.", _AS_STORED)
    if is_steady and tier_of(name) == LOOSE and len(falls) < 0.9 * len(step):
        raise UnmappedError(
            f"{name} is out of order. The rows may have been shuffled, or sorted into their true order. Say with "
            "`row_order` whether to sort them by it.",
            [("As stored", _AS_STORED), (f"Sorted by {name}", {"row_order": "step", "fields": {"step": name}})],
        )
    return None
