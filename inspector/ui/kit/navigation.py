"""The pages, and links between them that keep the sidebar's state."""

from pathlib import Path
from typing import Any, NoReturn

import streamlit as st

from inspector.ui.session.state import session

PAGES = (
    "overview",
    "episodes",
    "features",
    "padding",
    "windows",
    "your batch",
    "checks",
    "compare",
    "export",
    "source",
)
_FOLDER = Path(__file__).parents[1] / "pages"


def page_file(name: str) -> Path:
    return _FOLDER / f"{name.replace(' ', '_')}.py"


def as_page(name: str) -> Any:
    return st.Page(page_file(name), title=name.capitalize(), url_path=page_file(name).stem, default=name == PAGES[0])


def link(label: str, page: str, *, icon: str | None = ":material/arrow_forward:", **params: object) -> None:
    st.page_link(as_page(page), label=f":primary[{label}]", icon=icon, query_params=_with_view(params))


def go(page: str, **params: object) -> NoReturn:
    st.switch_page(as_page(page), query_params=_with_view(params))


def _with_view(params: dict[str, object]) -> dict[str, Any]:
    return session().view.params() | {name: str(value) for name, value in params.items() if value is not None}
