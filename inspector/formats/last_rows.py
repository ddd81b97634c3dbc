"""The refusal of formats whose writers disagree on an episode's last row."""

from inspector.loader.errors import UnmappedError


def two_readings(standard: str, found: str) -> UnmappedError:
    return UnmappedError(
        f"In {standard} an episode's last row holds only the final observation, but here it also has {found}. "
        "Set `last_step_is_transition` to true to keep that row as a step, as most robot datasets need, or to false "
        "to take it as the final observation.",
        [{"last_step_is_transition": True}, {"last_step_is_transition": False}],
    )
