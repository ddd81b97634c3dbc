"""`check_batch` on hand-written pipelines, each right or with one bug."""

import gc
import json
import pickle
import weakref
from collections import namedtuple
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import inspector
from inspector import Dataset, check_batch
from inspector.analysis.returns import returns_to_go
from inspector.core.next_observation import next_observations
from tests.batches.helpers import KINDS, alarms, rollout, varied, vectors

K = 8
DATA = {
    "cartpole": lambda: rollout("cartpole"),
    "hopper": cache(lambda: replace(rollout("hopper"), end_codes=np.arange(130, dtype=np.uint8) % 2)),  # with time-outs
}


class Flat:
    """A dataset as a user's code holds it, with anchors that are often near an episode's start or end."""

    def __init__(self, ds, seed=0):
        self.ds, self.rng, self.n = ds, np.random.default_rng(seed), ds.n_steps
        self.obs, self.act, self.rew, self.next = (
            ds.observations[:],
            ds.actions[:],
            ds.rewards[:],
            next_observations(ds)[:],
        )
        self.start, self.stop = (ends.repeat(ds.lengths) for ends in (ds.offsets[:-1], ds.offsets[1:]))
        self.ends = np.arange(self.n) == self.stop - 1
        self.terminal, self.t = self.ends & (ds.ends == "terminated").repeat(ds.lengths), np.arange(self.n) - self.start
        rows = self.rng.integers(self.n, size=(3, 20))
        near = np.arange(20) % 5
        self.at = self.rng.permutation(
            np.r_[
                rows[0],
                np.minimum(self.start[rows[1]] + near, self.stop[rows[1]] - 1),
                np.maximum(self.stop[rows[2]] - 1 - near, self.start[rows[2]]),
            ]
        )
        self.rows = self.at[:, None] + np.arange(K)
        self.real = self.rows < self.stop[self.at, None]
        self.stream = self.rows - np.maximum(self.rows[:, -1:] - self.n + 1, 0)

    def pad(self, column, fill=0):
        values = column[np.minimum(self.rows, self.n - 1)]
        values[~self.real] = fill
        return values

    def repeat(self, column, offsets):
        return column[(self.at[:, None] + offsets).clip(self.start[self.at, None], self.stop[self.at, None] - 1)]

    def following(self, column):
        return column[np.minimum(np.arange(self.n) + 1, self.stop - 1)]

    def window(self, **changes):
        batch = {
            "obs": self.pad(self.obs),
            "actions": self.pad(self.act),
            "rewards": self.pad(self.rew),
            "attention_mask": self.real,
        }
        return {key: value for key, value in (batch | changes).items() if value is not None}

    def transition(self, **changes):
        columns = {
            "obs": self.obs,
            "action": self.act,
            "reward": self.rew,
            "next_obs": self.next,
            "done": self.terminal,
        }
        return {key: column[self.at] for key, column in (columns | changes).items() if column is not None}

    def n_step(self, n=3, gamma=0.97, rewards=None, stop=None):
        rows, rewards = self.at[:, None] + np.arange(n), self.rew if rewards is None else rewards
        last = np.minimum(rows[:, -1], self.stop[self.at] - 1)
        sums = (rewards[rows % self.n] * (rows < (stop or self.stop[self.at, None]))) @ gamma ** np.arange(n)
        return self.transition() | {"reward": sums, "next_obs": self.next[last], "done": self.terminal[last]}

    def streamed(self, **columns):
        return {key: column[self.stream] for key, column in ({"obs": self.obs, "actions": self.act} | columns).items()}

    def own_statistics(self, values):
        part = self.obs[: self.n * 3 // 4]
        return ((values - part.mean(0)) / (part.std(0) + 1e-3)).astype(np.float32)

    def to_go(self, gamma=1.0):
        return returns_to_go(self.ds, gamma)


RIGHT = {
    "a tuple": lambda d: tuple(d.transition().values()),
    "a named tuple of tensors": lambda d: namedtuple("Batch", "s a r s2 d")(
        *map(torch.tensor, d.transition().values())
    ),
    "a list of windows without names": lambda d: [*d.window(rtg=d.pad(d.to_go()) / 100, t=d.pad(d.t)).values()],
    "own statistics without a time axis": lambda d: d.transition(
        obs=d.own_statistics(d.obs), next_obs=d.own_statistics(d.next)
    ),
    "own statistics, clipped": lambda d: d.window(obs=d.own_statistics(d.pad(d.obs)).clip(-3, 3)),
    "half precision": lambda d: d.window(obs=d.pad(d.obs).astype(np.float16)),
    "bfloat16": lambda d: d.window(obs=torch.tensor(d.own_statistics(d.pad(d.obs))).bfloat16()),
    "padded with NaN": lambda d: d.window(obs=d.pad(d.obs, np.nan)),
    "garbage under the mask": lambda d: d.window(
        obs=np.where(d.real[..., None], d.pad(d.obs), d.rng.normal(size=(60, K, 1)))
    ),
    "the next episode under the mask": lambda d: d.streamed() | {"valid": d.stream < d.stop[d.stream[:, :1]]},
    "lengths and no mask": lambda d: d.window(attention_mask=None, lengths=d.real.sum(1)),
    "a burn-in": lambda d: d.window(loss_mask=d.real & (np.arange(K) >= 3)),
    "a token mask": lambda d: d.window(attention_mask=d.real.repeat(3, axis=1)),
    "clipped rewards": lambda d: d.window(rewards=d.pad(np.sign(d.rew - 1.1))),
    "previous actions": lambda d: d.window(
        prev_action=d.pad(np.where((d.t > 0).reshape(-1, *[1] * (d.act.ndim - 1)), np.roll(d.act, 1, 0), 0))
    ),
    "a rare discount": lambda d: d.window(rtg=d.pad(d.to_go(0.925))),
    "standardised returns": lambda d: d.window(returns_to_go=d.pad((d.to_go() - d.to_go().mean()) / d.to_go().std())),
    "estimated returns": lambda d: d.window(
        returns=d.pad(d.to_go(0.9) + d.rng.normal(size=d.n)), values=d.rng.normal(size=(60, K))
    ),
    "capped timesteps": lambda d: d.window(timesteps=d.pad(np.minimum(d.t, 12))),
    "every second step": lambda d: {
        "obs": d.repeat(d.obs, np.arange(0, 8, 2)),
        "actions": d.repeat(d.act, np.arange(0, 8, 2)),
    },
    "uneven history": lambda d: {"obs": d.repeat(d.obs, [-6, -2, -1, 0]), "action": d.repeat(d.act, np.arange(K))},
    "one more observation": lambda d: d.window(
        obs=np.concatenate([d.pad(d.obs)[:, :1], d.pad(d.next)], axis=1), dones=d.pad(d.terminal)
    ),
    "flat rows": lambda d: {key: value.reshape(-1, *value.shape[2:]) for key, value in d.window().items()},
    "marked streams": lambda d: d.streamed(episode_ids=d.start),
    "n-step with shifted rewards": lambda d: d.n_step(rewards=d.rew - 2),
    "n-step without a next observation": lambda d: {
        key: value for key, value in d.n_step(gamma=0.99).items() if key != "next_obs"
    },
    "masks beside dones": lambda d: d.transition(done=d.ends, masks=1.0 - d.terminal),
    "dones beside timeouts": lambda d: d.transition(done=d.ends, timeouts=d.ends & ~d.terminal),
    "a discount": lambda d: d.transition(done=None, discount=0.99 * ~d.terminal),
    "stacked transitions": lambda d: (
        d.transition()
        | {
            "obs": d.repeat(d.obs, [-2, -1, 0]).reshape(60, -1),
            "next_obs": np.hstack([d.repeat(d.obs, [-1, 0]).reshape(60, -1), d.next[d.at]]),
        }
    ),
    "20 steps without a next observation": lambda d: {
        key: value for key, value in d.n_step(20, 0.93).items() if key != "next_obs"
    },
    "1-step beside n-step": lambda d: (
        d.transition() | {f"n_step_{key}": d.n_step()[key] for key in ("reward", "next_obs", "done")}
    ),
    "targets of the same step": lambda d: d.window(actions=None, targets=d.pad(d.act)),
    "labels of the same step": lambda d: d.window(actions=None, labels=d.pad(d.act)),
    "next targets beside the actions": lambda d: {"targets": d.pad(d.following(d.act))} | d.window(),
    "part of the observation": lambda d: d.window(obs=d.pad(d.obs)[..., :2]),
}
BUGS = {
    "time-outs as done, in a tuple": (lambda d: tuple(d.transition(done=d.ends).values()), "wrong-done-flag"),
    "time-outs in masks": (lambda d: d.transition(done=None, masks=1.0 - d.ends), "wrong-done-flag"),
    "done is inverted": (lambda d: d.transition(done=~d.terminal), "wrong-done-flag"),
    "done is never set": (lambda d: d.transition(done=np.zeros(d.n)), "wrong-done-flag"),
    "done of the first of n steps": (lambda d: d.n_step() | {"done": d.terminal[d.at]}, "wrong-done-flag"),
    "next is the following row": (lambda d: d.transition(next_obs=np.roll(d.obs, -1, 0)), "wrong-next-observation"),
    "next is not scaled": (lambda d: d.transition(obs=d.own_statistics(d.obs)), "wrong-next-observation"),
    "next is the same step": (lambda d: d.transition(next_obs=d.obs), "wrong-next-observation"),
    "the sum runs past the end": (lambda d: d.n_step(stop=d.n), "wrong-n-step-reward"),
    "one reward for n steps": (lambda d: d.n_step() | {"reward": d.rew[d.at]}, "wrong-n-step-reward"),
    "actions of other rows": (lambda d: d.transition(action=d.rng.permutation(d.act)), "misaligned-field"),
    "actions late, in a tuple": (
        lambda d: tuple(d.window(actions=d.pad(np.roll(d.act, 1, 0))).values()),
        "misaligned-field",
    ),
    "previous actions are not shifted": (lambda d: d.window(prev_actions=d.pad(d.act)), "misaligned-field"),
    "previous actions leak": (lambda d: d.window(prev_actions=d.pad(np.roll(d.act, 1, 0))), "crosses-episodes"),
    "a chunk starts late": (
        lambda d: {"state": d.obs[d.at], "action": d.repeat(d.act, np.arange(1, K))},
        "misaligned-field",
    ),
    "a chunk crosses": (lambda d: {"state": d.obs[d.stream[:, 0]], "action": d.act[d.stream]}, "crosses-episodes"),
    "a stack crosses": (
        lambda d: {"obs": d.obs[d.stream].reshape(60, -1), "action": d.act[d.stream[:, -1]]},
        "crosses-episodes",
    ),
    "only dones mark a crossing": (lambda d: d.streamed(dones=d.ends), "crosses-episodes"),
    "positions run on": (lambda d: d.streamed() | {"position_ids": np.tile(np.arange(K), (60, 1))}, "crosses-episodes"),
    "a reshape for a transpose": (
        lambda d: {key: value.swapaxes(0, 1).reshape(value.shape) for key, value in d.streamed(first=d.t == 0).items()},
        "steps-out-of-order",
    ),
    "shuffled time": (lambda d: {"obs": d.obs[d.rng.permuted(d.stream, axis=1)]}, "steps-out-of-order"),
    "returns omit the reward": (lambda d: d.window(rtg=d.pad(d.to_go() - d.rew)), "wrong-returns-to-go"),
    "returns are summed forwards": (
        lambda d: d.window(rtg=d.pad(d.to_go()[d.start] - d.to_go() + d.rew)),
        "wrong-returns-to-go",
    ),
    "the whole return at each step": (lambda d: d.window(rtg=d.pad(d.to_go()[d.start])), "wrong-returns-to-go"),
    "timesteps are positions": (lambda d: d.window(timesteps=np.tile(np.arange(K), (60, 1))), "wrong-timesteps"),
    "lengths are padded ones": (lambda d: d.window(attention_mask=None, lengths=np.full(60, K)), "padding-not-masked"),
    "a repeated step counts": (
        lambda d: {"obs": d.repeat(d.obs, np.arange(K)), "mask": np.ones((60, K))},
        "padding-not-masked",
    ),
    "a wrong mask in a tuple": (
        lambda d: tuple(d.window(attention_mask=np.pad(d.real, ((0, 0), (0, 1)))[:, 1:]).values()),
        "steps-masked",
    ),
    "a dimension is NaN": (
        lambda d: d.window(obs=d.pad(d.obs) + np.r_[np.nan, np.zeros(d.obs.shape[1] - 1)]),
        "non-finite",
    ),
    "rewards have time first": (lambda d: d.window(rewards=d.pad(d.rew).T), "shape-mismatch"),
    "some rows are foreign": (
        lambda d: d.window(obs=d.pad(d.obs) * (1 + 0.1 * (np.arange(60) < 9))[:, None, None]),
        "not-in-dataset",
    ),
}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("style", RIGHT)
def test_a_right_pipeline_is_silent(style, name):
    report = check_batch(RIGHT[style](Flat(DATA[name]())), DATA[name]())
    assert report.ok and not alarms(report), report
    assert not report.skipped.keys() & report.shapes.keys() - {"values", "returns"}, report


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_gets_its_finding_and_no_other(bug, name):
    pipeline, finding = BUGS[bug]
    report = check_batch(pipeline(Flat(DATA[name]())), DATA[name]())
    assert alarms(report) == {finding}, report


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("as_tuple", [False, True])
@pytest.mark.parametrize(("n", "other"), [(5, 1), (1, 3), (3, 4), (12, 2)])
@pytest.mark.parametrize(
    ("key", "finding"),
    [("reward", "wrong-n-step-reward"), ("next_obs", "wrong-next-observation"), ("done", "wrong-done-flag")],
)
def test_the_key_with_another_horizon_is_blamed(key, finding, n, other, as_tuple, name):
    data = Flat(DATA[name]())
    batch = data.n_step(n) | {key: data.n_step(other)[key]}
    report = check_batch(tuple(batch.values()) if as_tuple else batch, data.ds)
    assert [one.id for one in report.findings] == [finding], report
    assert f" {n} step" in report.findings[0].message.partition("But")[2], report


@pytest.mark.parametrize("seed", [4, 5])
def test_five_steps_are_found_where_shorter_horizons_fit_the_states_too(seed):
    data = Flat(rollout("frozenlake"), seed)
    assert not check_batch(data.n_step(5, 0.99), data.ds).findings


@pytest.mark.parametrize("name", ["reward", "returns", "G"])
@pytest.mark.parametrize("change", [np.asarray, lambda rewards: rewards / 10 - 1, lambda rewards: rewards.clip(-1, 1)])
@pytest.mark.parametrize("gamma", [0.99, 0.85])
def test_a_stale_next_observation_is_found_without_a_done_flag(gamma, change, name):
    data = Flat(rollout("hopper"))
    batch = data.transition(reward=None, done=None) | {name: data.n_step(5, gamma, change(data.rew))["reward"]}
    report = check_batch(batch, data.ds)
    assert alarms(report) == {"wrong-next-observation"} and f"`{name}` spans 5 steps" in str(report), report


@pytest.mark.parametrize("is_binned", [False, True])
@pytest.mark.parametrize(
    ("key", "severity"),
    [("targets", "error"), ("labels", "error"), ("target_actions", "error"), ("next_action", "warning")],
)
def test_the_next_actions_need_the_actions_beside_them(key, severity, is_binned):
    data = Flat(rollout("hopper"))
    later = data.pad(data.following(np.digitize(data.act, np.linspace(-1, 1, 9)) if is_binned else data.act))
    previous = data.pad(np.roll(data.act, 1, 0) * (data.t > 0)[:, None])
    for others in ({}, {"prev_action": previous}):
        (finding,) = check_batch(data.window(actions=None, **others) | {key: later}, data.ds).findings
        assert (finding.id, finding.key, finding.severity) == ("misaligned-field", key, severity)
        assert "offset +1" in finding.message
    assert not check_batch({key: later} | data.window(), data.ds).findings


@cache
def cameras():
    return varied(
        lambda rng, n: (
            {name: rng.integers(0, 255, (n, 12, 10, 3), np.uint8) for name in ("front", "side", "wrist")}
            | {"state": vectors(rng, n)}
        )
    )


@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("context", [0, slice(None)])
@pytest.mark.parametrize(
    "join",
    [
        lambda images: np.moveaxis(np.stack(images, axis=-4), -1, -3) / 255,
        lambda images: np.stack(images, axis=1),
        lambda images: np.concatenate(images, axis=-1),
        lambda images: np.concatenate(images, axis=-2),
    ],
)
def test_cameras_may_be_joined_on_any_axis(join, context, with_state):
    ds, rows = cameras(), cameras().offsets[:-1][cameras().lengths > 4, None] + np.arange(3)
    rows = rows[:, context]
    front, wrist, state = (ds.observations[name][:] for name in ("front", "wrist", "state"))
    batch = {"actions": ds.actions[:][rows]} | ({"qpos": state[rows]} if with_state else {})
    report = check_batch(batch | {"images": join([wrist[rows], front[rows]])}, ds)
    assert not report.findings and "`images` joins 2 cameras" in report.description, report
    assert (report.steps["images"] == report.steps["actions"]).all() and "not verified" not in report.verdict
    report = check_batch(batch | {"images": join([wrist[rows], front[rows + 1]])}, ds)
    assert [(one.id, one.key) for one in report.findings] == [("misaligned-field", "images")], report


def test_two_frames_of_one_camera_are_time():
    ds = cameras()
    rows = ds.offsets[:-1][ds.lengths > 4, None] + np.arange(2)
    report = check_batch({"images": ds.observations["side"][:][rows], "actions": ds.actions[:][rows]}, ds)
    assert not report.findings and report.description.startswith("Windows of 2. `images` holds the observations (side)")


def test_the_report_names_chunks_discounts_positions_and_untraced_keys():
    data = Flat(rollout("hopper"))
    report = check_batch({"state": data.obs[data.at], "action": data.pad(data.act), "is_pad": ~data.real}, data.ds)
    assert "each with an action chunk of 8" in report.description and "no time axis" not in str(report)
    report = check_batch(
        {"obs": data.repeat(data.obs, [-1, 0]), "action": data.repeat(data.act, np.arange(K))}, data.ds
    )
    assert "Windows of 2" in report.description and "each with an action chunk of 8" in report.description
    assert "chunk" not in check_batch(data.window(), data.ds).description
    batch, spans = data.n_step(), np.minimum(3, data.stop[data.at] - data.at)
    goes_on = ~batch.pop("done")
    assert (
        "0.97 per step, so 0.9127 over 3"
        in check_batch(batch | {"discount": 0.97**spans * goes_on}, data.ds).description
    )
    assert "Elsewhere it is 0.97." in check_batch(batch | {"discount": 0.97 * goes_on}, data.ds).description
    report = check_batch((*data.transition().values(), data.rng.normal(size=60)), data.ds)
    assert "`batch[2]` holds the rewards" in report.description and "2" in report.steps
    assert report.verdict.endswith("1 key not verified: `batch[5]`.")


def test_a_failed_assertion_is_enough_to_find_the_bug():
    data = Flat(rollout("hopper"))
    report = check_batch(data.window(actions=data.pad(np.roll(data.act, 1, 0))), data.ds)
    (finding,) = report.findings
    row, position = finding.places[0]
    episode, step = report.steps["obs"][row, position]
    assert not report.ok and data.ds.offsets[episode] + step == data.rows[row, position]
    for words in (
        "1 error",
        "`actions` is 1 step late",
        f"row {row}, position {position}",
        "Windows of 8",
        "Not checked: wrong-returns-to-go",
    ):
        assert words in str(report)
    assert (
        json.loads(json.dumps(pickle.loads(pickle.dumps(report)).to_dict()))["findings"][0]["id"] == "misaligned-field"
    )


def test_what_a_batch_cannot_show_is_not_called_checked():
    data = Flat(rollout("pendulum"))
    data.at = data.ds.offsets[:-1] + 20
    report = check_batch(data.transition(done=data.ends), data.ds)
    assert report.ok and report.skipped["wrong-done-flag"] == "no row reaches an episode's end"
    assert "wrong-done-flag" not in report.checked


@pytest.mark.parametrize("other", ["cartpole", "frozenlake", "hopper"])
def test_a_batch_of_another_dataset_is_never_ok(other):
    for batch in (
        Flat(rollout("hopper").select(slice(60))).window(),
        Flat(rollout("cartpole").select(slice(30))).transition(),
    ):
        report = check_batch(batch, rollout(other).select(slice(60, None)))
        assert not report.ok and alarms(report) == {"not-in-dataset"}, report


def test_augmented_images_are_located_by_their_actions():
    rng = np.random.default_rng(0)
    ds = Dataset.from_arrays(
        observations=rng.integers(0, 255, (400, 16, 16, 3), np.uint8),
        actions=rng.normal(size=(400, 2)),
        rewards=rng.normal(size=400),
        terminated=np.arange(400) % 40 == 39,
    )
    data = Flat(ds)
    batch = data.window(obs=np.roll(data.pad(data.obs), 2, axis=2) / 255)
    report = check_batch(batch, ds)
    assert (
        report.ok
        and "augmented" in report.skipped["obs"]
        and (report.steps["actions"][..., 1] == data.pad(data.t, -1)).all()
    )
    assert alarms(check_batch(batch | {"rewards": data.pad(np.roll(data.rew, 1))}, ds)) == {"misaligned-field"}


def test_images_may_be_normalised_per_channel_and_have_channels_first():
    data = Flat(KINDS["image"]())
    images = ((data.pad(data.obs) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)
    report = check_batch(data.window(obs=np.moveaxis(images, -1, 2)), data.ds)
    assert not alarms(report) and (report.steps["obs"][..., 1] == data.pad(data.t, -1)).all()


def test_the_leaves_of_a_dict_are_checked_apart_or_joined():
    ds = varied(
        lambda rng, n: {"arm": vectors(rng, n), "goal": vectors(rng, 1).repeat(n, 0), "grip": rng.random((n, 2))}
    )
    batch = inspector.windows(ds, 6).sample(32, seed=0)
    arm, goal, grip = batch["observations"].values()
    assert not check_batch(
        {"obs": np.concatenate([grip, arm, goal], axis=-1), "actions": batch["actions"]}, ds
    ).skipped.get("obs")
    earlier = inspector.windows(ds, 7).sample(32, seed=0)["observations"]["grip"][:, :-1]
    report = check_batch({"arm": arm[:, -1], "grip": earlier[:, -1]}, ds)
    assert alarms(report) == {"misaligned-field"}


def test_extras_are_checked_by_their_name():
    ds = KINDS["vector"]()
    batch = inspector.transitions(ds, extras=["log_prob"])[20:80]
    assert "log_prob" in check_batch(batch, ds).steps
    assert alarms(check_batch(batch | {"log_prob": ds.extras["log_prob"][21:81]}, ds)) == {"misaligned-field"}


def test_fields_reassign_or_leave_out_a_key():
    data = Flat(rollout("hopper"))
    batch = data.window(actions=data.pad(np.roll(data.act, 1, 0) * (data.t > 0)[:, None]))
    assert check_batch(batch, data.ds, {"prev_action": "actions"}).ok
    report = check_batch(batch, data.ds, {"ignore": ["actions"]})
    assert report.ok and report.skipped["actions"] == "it was left out"
    assert alarms(check_batch(data.window(), data.ds, {"is_pad": "attention_mask"})) == {"inverted-mask"}


def test_a_list_of_batches_counts_its_rows_on():
    first, second = (Flat(rollout("hopper"), seed) for seed in (0, 1))
    shorter = {key: value[:, :5] for key, value in second.window(timesteps=second.pad(second.t) + 7).items()}
    report = check_batch([first.window(timesteps=first.pad(first.t)), shorter], first.ds)
    assert alarms(report) == {"wrong-timesteps"} and report.findings[0].places[:, 0].min() == 60
    assert report.steps["obs"].shape == (120, K, 2) and (report.steps["obs"][60:, 5:] == -1).all()


@pytest.mark.parametrize("suffix", ["npz", "pt", "safetensors"])
def test_a_batch_may_be_a_file(suffix, tmp_path):
    data, path = Flat(rollout("cartpole")), tmp_path / f"batch.{suffix}"
    batch = data.transition(done=data.ends)
    writers = {"npz": lambda: np.savez(path, **batch), "safetensors": lambda: save_file(batch, path)}
    writers.get(suffix, lambda: torch.save({key: torch.tensor(value) for key, value in batch.items()}, path))()
    assert alarms(check_batch(path, data.ds)) == {"wrong-done-flag"}


def test_the_index_does_not_keep_its_dataset_alive():
    ds = KINDS["vector"]()
    check_batch(inspector.windows(ds, preset="corl").sample(8, seed=0), ds)
    reference, ds = weakref.ref(ds), None
    gc.collect()
    assert reference() is None
