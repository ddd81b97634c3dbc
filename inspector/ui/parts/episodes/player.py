"""The player of one episode. It runs in the browser (player.js), and asks this side for batches of steps."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import streamlit as st

from inspector.ui import kit
from inspector.ui.parts.episodes import curves, frames
from inspector.ui.parts.episodes.step_values import step_values

STEPS_PER_SECOND = 10  # where the source states no frame rate
_KEY, _CURSOR = "player", "player-cursor"
_MOST_WANTED = 2  # batches in one answer: one of each kind

_ASSETS: dict[str, Any] = {
    kind: files(__package__).joinpath(f"player.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
}
_component = st.components.v2.component("episode_player", **_ASSETS)


@dataclass
class _Cursor:
    """Where the player last paused. The browser owns the step, and takes ours only when `jump` changes."""

    episode: Any = None  # the view and the episode's number
    step: int = -1
    jump: int = 0


def jump_to(step: int) -> None:
    """Move the player to this step in the next run, even if it has played on from there."""
    kit.remember("step", step)
    st.session_state[_CURSOR].step = -1


def player(data: kit.Data, episode: int, choice: curves.CurveChoice, flags: Sequence[curves.Flag]) -> None:
    """Draw the player and, under it, the values of the step at which it is paused."""
    steps = range(data.ds.lengths[episode])
    step = kit.sync_widget("step", lambda text: steps.index(int(text)), 0, "Step")
    cursor = st.session_state.setdefault(_CURSOR, _Cursor())
    if (cursor.episode, cursor.step) != ((data.view, episode), step):
        cursor.episode, cursor.step, cursor.jump = (data.view, episode), step, cursor.jump + 1
    _answer(data, episode, choice, flags, cursor)


@st.fragment
@kit.guard()
def _answer(
    data: kit.Data, episode: int, choice: curves.CurveChoice, flags: Sequence[curves.Flag], cursor: _Cursor
) -> None:
    """Answer the browser's latest request. This is all that runs while an episode plays, and only once a batch."""
    ds, steps = data.ds, range(data.ds.lengths[episode])
    request = st.session_state.get(_KEY, {}).get("request") or {}
    if request.get("jump") == cursor.jump and request["step"] != cursor.step and request["step"] in steps:
        cursor.step = int(request["step"])
        kit.remember("step", cursor.step)

    content = hashlib.sha256(ascii((data.key, episode, choice, flags)).encode()).hexdigest()
    sizes = {"curves": curves.VISIBLE_STEPS if choice.fields else 0, "frames": frames.batch_size(ds)}
    sizes = {kind: size for kind, size in sizes.items() if size}
    if (request.get("id"), request.get("jump")) == (content, cursor.jump):
        wanted = request["wanted"][:_MOST_WANTED]
    else:
        wanted = [f"{kind}:{cursor.step // size}" for kind, size in sizes.items()]

    def batch(name: str) -> Any:
        kind, number = name.split(":")
        part = steps[int(number) * sizes[kind] :][: sizes[kind]]
        if kind == "curves":
            return curves.curves_batch(data, episode, part, choice, flags)
        return frames.frames_batch(ds, episode, part)

    about = {"id": content, "length": len(steps), "rate": float(ds.metadata.fps or STEPS_PER_SECOND), "sizes": sizes}
    place = {"step": cursor.step, "jump": cursor.jump}
    answer = {"answered": request.get("number"), "batches": {name: batch(name) for name in wanted}}
    _component(key=_KEY, data=about | place | answer, on_request_change=lambda: None)
    step_values(data, episode, cursor.step, choice.gamma)
    kit.link("See what a transformer gets at this step", "windows", episode=episode, step=cursor.step)
