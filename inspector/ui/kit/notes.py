"""The guesses made while loading."""

from collections.abc import Sequence

import streamlit as st

from inspector.core.assumption import Assumption
from inspector.core.display import count
from inspector.ui.kit.feedback import error_text

_SHOWN = 8


def guesses(assumptions: Sequence[Assumption]) -> None:
    lines = [f"- {error_text(' '.join(sentence.statement.splitlines()))}" for sentence in assumptions[:_SHOWN]]
    if len(assumptions) > _SHOWN:
        lines.append(f"- and {len(assumptions) - _SHOWN:,} more, which `ds.assumptions` lists")
    title = f"**{count(len(assumptions), 'assumption')} made while loading**"
    st.info("\n".join([title, *lines]), icon=":material/psychology_alt:")
