"""Every check, in the order in which they run: a later one relies on what the earlier ones ruled out."""

from inspector.checks import (
    action_masks,
    advantages,
    boundaries,
    duplicates,
    ends,
    notes,
    observations,
    order,
    shifts,
    values,
    within_episode,
)

GROUPS = {
    "Values": (
        values.non_finite,
        values.extreme_values,
        values.no_reward_signal,
        values.constant_dimension,
        values.action_kind_ambiguous,
        values.action_range,
        action_masks.illegal_action,
        observations.blank_observation,
    ),
    "Order and repeats": (
        order.row_order,
        observations.frozen_observations,
        duplicates.duplicate_episode,
        within_episode.repeated_step,
        within_episode.missing_step,
    ),
    "Episode ends": (
        boundaries.repeated_end_flags,
        boundaries.autoreset_step,
        boundaries.stale_first_observation,
        boundaries.reset_in_next_observation,
        boundaries.boundary_without_reset,
        within_episode.unmarked_reset,
        ends.no_episode_ends,
        ends.timeout_as_terminal,
        ends.metadata_mismatch,
    ),
    "Alignment": (shifts.action_shift, shifts.reward_shift),
    "Advantages and returns": (advantages.wrong_advantages, advantages.wrong_returns),
    "Worth knowing": (
        notes.partial_episode,
        notes.final_observation_missing,
        notes.end_reason_unknown,
        notes.both_end_flags,
        notes.padding_heavy,
    ),
}

CHECKS = {check.id: check for group in GROUPS.values() for check in group}
