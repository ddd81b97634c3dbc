"""Rollouts of language models, laid out as the source of TRL and verl lays them out."""

import io
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import inspector

PROMPTS = [[11, 12, 13], [11, 12, 13], [21, 22], [21, 22]]
COMPLETIONS = [[31, 32, 33, 2], [41, 2], [2], [51, 52, 2]]
SCORES = [1.0, 0.25, -0.5, 2.0]


def padded(rows, left=False, fill=0):
    width = max(map(len, rows))
    return np.array([[fill] * (width - len(r)) * left + r + [fill] * (width - len(r)) * (not left) for r in rows])


def on_last_token(scores=SCORES):
    return padded([[0.0] * (len(c) - 1) + [s] for c, s in zip(COMPLETIONS, scores, strict=True)])


P, C = padded(PROMPTS, left=True), padded(COMPLETIONS)
WHOLE = [p + c for p, c in zip(PROMPTS, COMPLETIONS, strict=True)]
LABELS = [[-100] * len(p) + c for p, c in zip(PROMPTS, COMPLETIONS, strict=True)]
VERL = {
    "prompts": P,
    "responses": C,
    "input_ids": np.hstack([P, C]),
    "attention_mask": (np.hstack([P, C]) != 0).astype(int),
    "response_mask": (C != 0).astype(int),
    "token_level_scores": on_last_token(),
    "token_level_rewards": on_last_token() - 0.1,
    "old_log_probs": -C / 100,
}
GRPO = {"prompt_ids": P, "prompt_mask": P != 0, "completion_ids": C, "completion_mask": C != 0}
RECORDS = [
    {"prompt_ids": p, "completion_ids": c, "reward": s} for p, c, s in zip(PROMPTS, COMPLETIONS, SCORES, strict=True)
]
LAYOUTS = {
    "verl": VERL,
    "verl without response_mask": {key: value for key, value in VERL.items() if key != "response_mask"},
    "verl without prompts": {key: value for key, value in VERL.items() if key != "prompts"},
    "grpo": GRPO | {"rewards": np.array(SCORES)},
    "ppo mask": {"queries": P, "responses": C, "padding_mask": C == 0, "scores": np.array(SCORES), "rewards": -C / 9},
    "ppo lengths": {"queries": P, "responses": C, "sequence_lengths": np.array([3, 1, 0, 2]), "scores": SCORES},
    "no mask": {"queries": P, "responses": C, "scores": SCORES},
    "records": RECORDS,
    "groups with labels": [
        {"tokens": WHOLE[at : at + 2], "masks": LABELS[at : at + 2], "scores": SCORES[at : at + 2]} for at in (0, 2)
    ],
    "groups with one prompt": [
        {"prompt_ids": PROMPTS[at], "completion_ids": COMPLETIONS[at : at + 2], "rewards": SCORES[at : at + 2]}
        for at in (0, 2)
    ],
    "mask of the completion only": [
        {"tokens": w, "loss_mask": [1] * len(c), "reward": s}
        for w, c, s in zip(WHOLE, COMPLETIONS, SCORES, strict=True)
    ],
}


def assert_true_rollouts(ds):
    assert ds.metadata.format == "tokens"
    assert [episode.actions.tolist() for episode in ds] == COMPLETIONS
    assert ds.rewards[:].tolist() == [0, 0, 0, 1, 0, 0.25, -0.5, 0, 0, 2]
    assert ds.observations[:].tolist() == [13, 31, 32, 33, 13, 41, 22, 22, 51, 52]
    groups = ds.extras["group"][ds.offsets[:-1]]
    assert groups[0] == groups[1] != groups[2] == groups[3]


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_episode_per_completion_and_a_step_per_generated_token(name):
    ds = inspector.load(LAYOUTS[name])
    assert_true_rollouts(ds)
    assert [finding.id for finding in inspector.check(ds).findings if finding.severity != "info"] == []


@pytest.mark.parametrize("name", ["records", "groups with labels", "groups with one prompt"])
def test_tables_load_as_their_records_do(name, tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, LAYOUTS[name])))
    pq.write_table(pa.Table.from_pylist(LAYOUTS[name]), tmp_path / "a.parquet")
    for file in ("a.jsonl", "a.parquet"):
        ds = inspector.load(tmp_path / file)
        assert_true_rollouts(ds)
        assert ds.extras["prompt"][ds.offsets[:-1]].tolist() == ["11 12 13", "11 12 13", "21 22", "21 22"]


class DataProto:
    """Pickles itself as verl's class of this name does."""

    def __init__(self, batch, non_tensor_batch):
        self.batch, self.non_tensor_batch, self.meta_info = batch, non_tensor_batch, {}

    def __getstate__(self):
        import torch

        torch.save(self.batch.contiguous().consolidate(), buffer := io.BytesIO())
        return buffer.getvalue(), self.non_tensor_batch, self.meta_info


def test_verls_data_proto_alive_and_saved(tmp_path):
    tensordict = pytest.importorskip("tensordict")
    others = {"uid": np.array(list("aabb"), object), "reward_model": np.array([{"ground_truth": "4"}] * 4)}
    proto = DataProto(tensordict.TensorDict(VERL, [4]), others)
    (tmp_path / "batch.pkl").write_bytes(pickle.dumps(proto))
    for ds in map(inspector.load, (proto, tmp_path / "batch.pkl")):
        assert_true_rollouts(ds)
        assert ds.extras["group"][ds.offsets[:-1]].tolist() == list("aabb")
        assert ds.extras["reward_model"]["ground_truth"][0] == "4"
        np.testing.assert_allclose(ds.extras["old_log_probs"][:], -ds.actions[:] / 100)


@pytest.mark.parametrize(
    "batch",
    [
        VERL | {"response_mask": np.array([[1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0]])},
        GRPO | {"rewards": SCORES, "tool_mask": np.array([[1, 0, 1, 0], [1, 1, 1, 1], [1, 1, 1, 1], [1, 0, 1, 1]])},
    ],
)
def test_a_tools_tokens_are_no_steps_and_a_score_on_one_is_kept(batch):
    ds = inspector.load(batch)
    assert [episode.actions.tolist() for episode in ds] == [[31, 33], [41, 2], [2], [51, 2]]
    assert ds.observations[:].tolist() == [13, 32, 13, 41, 22, 22, 52]
    assert ds.extras["turn"][:].tolist() == [0, 1, 0, 0, 0, 0, 1]
    assert inspector.returns(ds).tolist() == SCORES


def test_advantages_are_no_rewards_unless_the_user_says_so():
    batch = GRPO | {"advantages": np.array(SCORES), "num_items_in_batch": 10}
    assert inspector.load(batch).rewards is None
    assert_true_rollouts(inspector.load(batch, fields={"reward": "advantages"}))


def test_a_completion_that_is_masked_whole_is_counted():
    ds = inspector.load(GRPO | {"rewards": SCORES, "completion_mask": (C != 0) * np.array([[0], [1], [1], [1]])})
    assert inspector.returns(ds).tolist() == SCORES[1:]
    assert "1 completion" in ds.assumptions[0]


def test_guessed_padding_can_be_undone():
    (note,) = inspector.load(LAYOUTS["no mask"]).assumptions
    assert inspector.load(LAYOUTS["no mask"], **note.options).lengths.tolist() == [4] * 4


def test_a_repeated_last_token_is_no_padding_where_lengths_differ():
    rows = [{"prompt_ids": [1], "completion_ids": [5] * n, "reward": 1} for n in (2, 3) * 9]
    assert inspector.load(rows).lengths.tolist() == [2, 3] * 9


def test_fields_of_any_name_with_the_format():
    rows = [dict(zip(("q", "a", "value"), row.values(), strict=True)) for row in RECORDS]
    fields = {"observation": "q", "action": "a", "reward": "value"}
    assert_true_rollouts(inspector.load(rows, format="tokens", fields=fields))


def test_groups_of_several_files_stay_apart(tmp_path):
    for step in range(2):
        np.savez(tmp_path / f"step_{step}.npz", **GRPO | {"completion_ids": C + step, "rewards": SCORES})
    assert len(set(inspector.load(tmp_path).extras["group"][:])) == 4


def test_finish_reasons_are_ends():
    rows = [row | {"finish_reason": why} for row, why in zip(RECORDS, ["length", "stop", "stop", None], strict=True)]
    assert list(inspector.load(rows).ends) == ["truncated", "terminated", "terminated", "unknown"]


@pytest.mark.parametrize("names", [("input", "output", "score"), ("prompt", "completion", "advantage")])
def test_logs_of_text_give_a_step_per_completion(names, tmp_path):
    rows = [
        dict(zip(names, row, strict=True), step=7)
        for row in zip(["1+1?", "1+1?", "2+2?"], "xyz", [1, 0, 1], strict=True)
    ]
    (tmp_path / "7.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ds = inspector.load(tmp_path / "7.jsonl", fields={"reward": names[2]})
    assert (ds.actions[:].tolist(), inspector.returns(ds).tolist()) == (list("xyz"), [1, 0, 1])
    assert ds.extras["prompt"][:].tolist() == ["1+1?", "1+1?", "2+2?"]
    assert len(set(ds.extras["group"][:])) == 2


def test_a_mask_that_does_not_fit_is_refused():
    with pytest.raises(inspector.InspectorError, match="completion_mask has 2 values in completion 0"):
        inspector.load(GRPO | {"completion_mask": np.ones((4, 2))})


def test_an_environment_with_tokens_among_its_fields_is_not_claimed():
    steps = {"obs": np.eye(4), "action": np.arange(4), "reward": np.ones(4), "tokens": C, "mask": np.ones(4)}
    assert inspector.load(steps).metadata.format == "generic"


def test_verls_advantages_are_checked_against_the_rewards_with_their_kl_penalty():
    random = np.random.default_rng(0)
    mask = np.arange(30) < random.integers(5, 31, (40, 1))
    scores = random.random((40, 1)) * np.diff(~mask, append=True)
    rewards, values = scores - 0.05 * random.normal(size=mask.shape) * mask, random.random(mask.shape) * mask
    returns = np.cumsum(rewards[:, ::-1], axis=1)[:, ::-1]  # gamma and lambda are 1, as by default
    advantages = returns - values
    batch = {
        "prompts": random.integers(1, 999, (40, 3)),
        "responses": random.integers(1, 999, mask.shape) * mask,
        "response_mask": mask,
        "token_level_scores": scores,
        "token_level_rewards": rewards,
        "values": values,
        "returns": returns,
        "advantages": (advantages - advantages[mask].mean()) / advantages[mask].std(),
    }
    report = inspector.check(inspector.load(batch))
    assert "wrong-returns" in report.passed
    assert [finding.id for finding in report.findings if finding.severity != "info"] == []
    assert "wrong-advantages" in inspector.check(inspector.load(batch | {"advantages": advantages})).passed
