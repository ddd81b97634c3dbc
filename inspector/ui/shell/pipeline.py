"""Source, then repairs, then selection. What a stale link asks for and cannot have is dropped, with a note."""

import inspector
from inspector.analysis import selection as selecting
from inspector.checks.selecting import kept_episodes
from inspector.core.dataset import Dataset
from inspector.core.errors import InspectorError, SourceChangedError
from inspector.core.indices import Indices
from inspector.loader.options import OPTIONS
from inspector.ui import kit
from inspector.ui.session.data import Data, open_data
from inspector.ui.session.sources import UnavailableError, short_name
from inspector.ui.session.state import change_view, default_view, session

MAIN = "main"


def loaded() -> Data:
    state = session()
    if unknown := state.view.options.keys() - {spec.name for spec in OPTIONS}:
        state.notes.append(f"There is no load option {kit.md(', '.join(sorted(unknown)))}, so it is ignored.")
        change_view(options={name: value for name, value in state.view.options.items() if name not in unknown})
    try:
        return _open()
    except UnavailableError as error:
        state.view = default_view()
        state.notes.append(f"{kit.error_text(error)} Showing {kit.md(short_name(state.view.sources[0]))} instead.")
        return _open()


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


def selected(data: Data) -> Data:
    """A selection that cannot be made stays in the sidebar, where the user may be halfway through typing it."""
    selection = session().view.selection
    if not selection:
        return data
    try:
        report = kit.report(data) if selection.keys() & {"with_finding", "without_finding"} else None

        def select(ds: Dataset, options: dict[str, object]) -> tuple[Dataset, Indices]:
            kept = kept_episodes(ds, options, report)  # the report follows from `ds`
            return selecting.selected(ds, kept, options), kept

        return data.derive(*kit.cached(data, select, selection), selection=selection)
    except SourceChangedError:
        raise
    except InspectorError as error:
        session().notes.append(f"The selection cannot be made, so all episodes are shown. {kit.error_text(error)}")
        return data


def _open() -> Data:
    state = session()
    with kit.progress(f"Opening {kit.md(short_name(state.view.sources[0]))}…") as reporter:
        data = open_data(state.view.sources, state.view.options, MAIN, reporter)
    before = state.data.loaded if state.data else None
    if before and before.view == data.view and before.key != data.key:
        state.notes.append(f"{kit.md(data.name)} changed on disk, and was loaded again.")
    return data
