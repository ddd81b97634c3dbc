"""Source, repairs, transform, selection. What a stale link asks for and cannot have is dropped, with a note."""

import streamlit as st

import inspector
from inspector.analysis.selection import selected as selected_view
from inspector.checks.selection import kept_episodes
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, MappingError, SourceChangedError
from inspector.core.indices import Indices
from inspector.loader.options import OPTIONS
from inspector.ui import kit
from inspector.ui.session.data import Data, open_data
from inspector.ui.session.follow import Follower
from inspector.ui.session.sources import UnavailableError, is_path, short_name
from inspector.ui.session.state import FOLLOW, change_view, default_view, session
from inspector.ui.session.view import View
from inspector.ui.shell import selection as selection_widgets
from inspector.ui.shell import transform as transform_widgets

MAIN = "main"


def loaded() -> Data:
    """Open the view's sources. If one that was just chosen cannot be opened, the data before it stays open."""
    state = session()
    if unknown := state.view.options.keys() - {spec.name for spec in OPTIONS}:
        state.notes.append(f"There is no load option {kit.md(', '.join(sorted(unknown)))}, so it is ignored.")
        change_view(options={name: value for name, value in state.view.options.items() if name not in unknown})
    try:
        data = _open()
    except InspectorError as error:
        fallback, state.fallback = state.fallback, None
        if fallback is not None and not _can_be_answered(error):
            name, added = kit.md(short_name(state.view.sources[-1])), len(state.view.sources) > 1
            state.notes.append(f"**{name} was not {'added' if added else 'opened'}.** {kit.error_text(error)}")
            state.view = fallback
        elif isinstance(error, UnavailableError):
            state.view = default_view()
            state.notes.append(f"{kit.error_text(error)} Showing {kit.md(short_name(state.view.sources[0]))} instead.")
        else:
            raise
        return _open()
    state.fallback = None  # only now, since another run may interrupt the loading
    return data


def _can_be_answered(error: InspectorError) -> bool:
    """Tell whether the Source page can make a lone new source load, so that it is worth closing the open data."""
    names_option = any(f"`{spec.name}`" in str(error) for spec in OPTIONS)
    return len(session().view.sources) == 1 and bool(isinstance(error, MappingError) or error.choices or names_option)


def repaired(data: Data) -> Data:
    for check_id in session().view.repairs:
        try:
            data = data.derive(kit.cached(data, inspector.repair, check_id), repairs=(*data.view.repairs, check_id))
        except SourceChangedError:
            raise
        except InspectorError as error:
            session().notes.append(f"The repair {kit.md(check_id)} was not applied. {kit.error_text(error)}")
            kit.undo_repair(check_id)
    return data


def transformed(data: Data) -> Data:
    """Apply the transform. One that cannot be made stays in the sidebar, to be corrected."""
    if not (transform := session().view.transform):
        return data
    try:
        return data.derive(kit.cached(data, inspector.transform, **transform), transform=transform)
    except InspectorError as error:
        cause = kit.error_text(error, transform_widgets.LABELS)
        session().notes.append(f"The transform cannot be made, so the data is shown without it. {cause}")
        return data


def selected(data: Data) -> Data:
    """Apply the selection. One that cannot be made stays in the sidebar, since it may be only half typed."""
    selection = session().view.selection
    if not selection:
        return data
    try:
        report = kit.report(data) if selection.keys() & {"with_finding", "without_finding"} else None

        def select(ds: Dataset, options: dict[str, object]) -> tuple[Dataset, Indices]:
            kept = kept_episodes(ds, options, report)  # the report follows from `ds`
            return selected_view(ds, kept, options), kept

        return data.derive(*kit.cached(data, select, selection), selection=selection)
    except SourceChangedError:
        raise
    except InspectorError as error:
        cause = kit.error_text(error, selection_widgets.LABELS)
        session().notes.append(f"The selection cannot be made, so all episodes are shown. {cause}")
        return data


def _open() -> Data:
    state = session()
    with kit.progress(f"Opening {kit.md(short_name(state.view.sources[-1]))}…") as reporter:
        if (copy := _followed_copy()) is not None:
            state.held.pop(MAIN, None)
            return copy
        before = state.data.loaded if state.data and MAIN in state.held else None
        data = open_data(state.view.sources, state.view.options, MAIN, reporter)
    if before and before.view == data.view and before.key != data.key:
        state.notes.append(
            f"{kit.md(data.name)} changed on disk, and was loaded again. To keep up, switch on *Follow*."
        )
    return data


def _followed_copy() -> Data | None:
    state, view = session(), View(session().view.sources, session().view.options)
    is_on = st.session_state.get(FOLLOW, st.query_params.get(FOLLOW) == "true")  # the switch is drawn later
    if not is_on or not any(map(is_path, view.sources)):
        state.follower = None
        return None
    if state.follower is None or state.follower.view != view:
        state.follower = Follower(view)
    if state.follower.is_due():
        state.follower.refresh()
    return state.follower.data
