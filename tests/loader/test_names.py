import numpy as np
import pytest

import inspector
from inspector.loader.aliases import role_of
from tests.loader.helpers import ENDS, answers, assert_holds, assumes, flat, refusal, rollouts, with_done, without

EPISODES = rollouts()
ARRAYS = flat(EPISODES)
N = len(ARRAYS["rewards"])


@pytest.mark.parametrize(
    "names",
    [
        "OBS ACTS REWS Terminals TimeOuts NEXT_OBS",
        "state action reward is_terminal is_truncated nextState",
        "obs_buf act_buf rew_buf terminations truncations obs2_buf",
        "s a r terminated truncated s_",
        "s a r terminated truncated s'",
        "obs_t action_t reward_t terminated trunc obs_tp1",
        "obs0 acs rews terminal timeout obs1",
        "all_observations all_actions all_rewards absorbing time_out new_obs",
        "observation action next.reward next.terminated next.truncated next.observation",
        "Current_State Action_Taken Reward(points) Terminated? Truncated? State_Prime",
    ],
)
def test_ordinary_spellings(names):
    ds = inspector.load(dict(zip(names.split(), ARRAYS.values(), strict=True)))
    assert_holds(ds, EPISODES, ENDS)
    assert ds.extras == {}
    again = inspector.load(dict(zip(names.split(), ARRAYS.values(), strict=True)), fields=ds.metadata.fields)
    assert_holds(again, EPISODES, ENDS)


@pytest.mark.parametrize(
    "name",
    [
        "prev_actions",
        "prev_rewards",
        "next_action",
        "possible_actions",
        "action_prob",
        "action_mask",
        "all_action_probabilities",
        "reward_timeline",
        "episode_returns",
        "episode_reward",
        "total_reward",
        "episode_name",
        "episode_status",
        "unroll_id",
        "agent_index",
        "state_features_presence",
        "discrete_action",
        "obs_mean",
        "state_value",
        "action_log_probs",
        "returns_to_go",
    ],
)
def test_look_alikes_have_no_role(name):
    assert role_of(name) is None
    assert list(inspector.load(ARRAYS | {name: np.ones(N)}).extras) == [name]


@pytest.mark.parametrize("pattern", ["obs_{}", "obs{}", "obs.{}", "obs[{}]", "Obs {}", "state_feature_{}"])
def test_numbered_columns_are_a_vector_in_numeric_order(pattern):
    columns = {pattern.format(i): np.full(N, i) for i in sorted(range(12), key=str)}
    ds = inspector.load(without(ARRAYS, "observations", "next_observations") | columns)
    assert ds.observations[0].tolist() == list(range(12))


def test_dotted_names_are_a_dict_observation():
    parts = {"observation.arm.0": np.zeros(N), "observation.arm.1": np.ones(N), "observation.rgb": np.ones((N, 2, 2))}
    ds = inspector.load(without(ARRAYS, "observations", "next_observations") | parts)
    assert {key: column.shape for key, column in ds.observations.items()} == {"arm": (N, 2), "rgb": (N, 2, 2)}


def test_prefixed_names_are_parts_of_the_observation():
    parts = {f"{prefix}obs_{key}": np.ones((N, size)) for prefix in ("", "next_") for key, size in (("a", 2), ("b", 3))}
    source = without(ARRAYS, "observations", "next_observations") | parts
    ds = inspector.load(source)
    assert set(ds.observations) == set(ds.final_observations) == {"a", "b"}
    assert assumes(ds, "obs_a, obs_b", "`fields`")
    assert inspector.load(source, fields=ds.metadata.fields).has_final.all()


def test_a_tuple_of_arrays_is_a_dict_observation():
    ds = inspector.load(without(ARRAYS, "next_observations") | {"observations": (np.ones((N, 2)), np.ones((N, 4, 4)))})
    assert list(ds.observations) == ["0", "1"]


def test_observation_wins_over_state_as_a_guess():
    ds = inspector.load(ARRAYS | {"states": np.zeros((N, 3))})
    assert_holds(ds, EPISODES)
    assert assumes(ds, "not states", "`fields`")


def test_two_spellings_of_one_role_are_both_named():
    error = refusal(ARRAYS | {"acts": ARRAYS["actions"]}, "Both actions and acts")
    assert answers(error) == ({"fields": {"action": "actions"}}, {"fields": {"action": "acts"}})


@pytest.mark.parametrize(
    ("rewards", "choice"),
    [
        ({"rewards": np.stack([np.ones(N), ARRAYS["rewards"]], 1)}, "rewards[1]"),
        ({"rewards": {"alive": np.ones(N), "task": ARRAYS["rewards"]}}, "rewards.task"),
        ({"reward_0": np.ones(N), "reward_1": ARRAYS["rewards"]}, "reward_1"),
    ],
)
def test_reward_components_are_never_summed(rewards, choice):
    source = without(ARRAYS, "rewards") | rewards
    assert {"fields": {"reward": choice}} in answers(refusal(source, "several"))
    assert_holds(inspector.load(source, fields={"reward": choice}), EPISODES)


def test_terms_beside_the_whole_reward_are_extras():
    ds = inspector.load(ARRAYS | {"reward_0": np.ones(N), "reward_ctrl": np.ones(N)})
    assert_holds(ds, EPISODES)
    assert set(ds.extras) == {"reward_0", "reward_ctrl"}


def test_without_a_reward_likely_fields_are_named():
    ds = inspector.load(without(ARRAYS, "rewards") | {"reward_task": np.ones(N)})
    assert ds.rewards is None
    assert assumes(ds, "reward_task", "`fields`")


def test_telemetry_is_offered_as_the_observation_and_finds_its_next():
    source = without(ARRAYS, "observations", "next_observations")
    source |= dict(zip("xyz", ARRAYS["observations"].T, strict=True))
    error = refusal(source, "No field is named as the observation")
    assert answers(error) == ({"fields": {"observation": ["x", "y", "z"]}},)
    assert error.recognised["action"] == ("actions",)
    source |= dict(zip(["next_x", "next_y", "next_z"], ARRAYS["next_observations"].T, strict=True))
    ds = inspector.load(source, **answers(error)[0])
    assert_holds(ds, EPISODES)
    assert ds.metadata.labels["observation"] == ("x", "y", "z")


def test_a_chosen_part_of_the_observation_takes_the_same_part_of_the_next():
    nested = {name: {"arm": ARRAYS[name], "goal": np.ones(N)} for name in ("observations", "next_observations")}
    assert_holds(inspector.load(ARRAYS | nested, fields={"observation": "observations/arm"}), EPISODES)
    assert inspector.load(ARRAYS, fields={"observation": "observations[0:2]"}).final_observations.shape == (4, 2)


def test_another_observation_does_not_inherit_the_next_one():
    ds = inspector.load(ARRAYS | {"qpos": np.zeros((N, 3))}, fields={"observation": "qpos"})
    assert not ds.has_final.any()


def test_a_field_given_another_role_loses_the_one_of_its_name():
    source = without(with_done(ARRAYS), "done") | {"terminals": with_done(ARRAYS)["done"]}
    assert assumes(inspector.load(source), "terminals", "`fields`")
    assert_holds(inspector.load(source, fields={"done": "terminals"}), EPISODES, "unknown")


def test_a_vague_name_that_holds_no_flag_is_an_extra():
    ds = inspector.load(ARRAYS | {"d": np.linspace(0, 5, N), "t": np.linspace(0, 1, N)})
    assert set(ds.extras) == {"d", "t"}


def test_time_limit_in_the_infos_is_the_truncation_flag():
    infos = [{"TimeLimit.truncated": True} if flag else {} for flag in ARRAYS["truncated"]]
    assert_holds(inspector.load(with_done(ARRAYS) | {"infos": infos}), EPISODES, ENDS)


def test_packed_array_is_sliced():
    packed = np.column_stack(
        [ARRAYS[name] for name in ("observations", "actions", "rewards", "terminated", "truncated")]
    )
    refusal(packed, "slices")
    fields = {"observation": "[0:3]", "action": "[3:5]", "reward": "[5]", "terminated": "[-2]", "truncated": "[-1]"}
    assert_holds(inspector.load(packed, fields=fields), EPISODES, ENDS, finals=False)
    assert_holds(inspector.load(packed.tolist(), fields=fields), EPISODES, ENDS, finals=False)
    refusal(packed, "has 8 entries", fields=fields | {"reward": "[8]"})


def test_a_mistyped_field_is_corrected():
    refusal(ARRAYS, "Did you mean 'rewards'", fields={"reward": "rewrds"})
