"""Everything that a page is built from."""

from inspector.core.display import count, number
from inspector.ui.kit.check_report import known_report, report, report_button, report_or_status
from inspector.ui.kit.download import download_button
from inspector.ui.kit.feedback import error_text, guard, progress
from inspector.ui.kit.layout import card, chart, empty, lead, metrics, table, title_row
from inspector.ui.kit.navigation import go, link
from inspector.ui.kit.notes import guesses
from inspector.ui.kit.pickers import (
    bound,
    forget,
    pick,
    pick_discount,
    pick_episode,
    pick_flag,
    pick_int,
    pick_many,
    pick_number,
    pick_step,
    pick_text,
    recalled,
    remember,
    sync_widget,
)
from inspector.ui.kit.results import cached, current, returns
from inspector.ui.kit.snippets import command_line, flags, keywords, python_lines, snippet, source_arguments
from inspector.ui.kit.text import md, message, percent, values_text
from inspector.ui.session.data import Data
from inspector.ui.session.state import apply_repair, set_selection, undo_repair

__all__ = [
    "Data",
    "apply_repair",
    "bound",
    "cached",
    "card",
    "chart",
    "command_line",
    "count",
    "current",
    "download_button",
    "empty",
    "error_text",
    "flags",
    "forget",
    "go",
    "guard",
    "guesses",
    "keywords",
    "known_report",
    "lead",
    "link",
    "md",
    "message",
    "metrics",
    "number",
    "percent",
    "pick",
    "pick_discount",
    "pick_episode",
    "pick_flag",
    "pick_int",
    "pick_many",
    "pick_number",
    "pick_step",
    "pick_text",
    "progress",
    "python_lines",
    "recalled",
    "remember",
    "report",
    "report_button",
    "report_or_status",
    "returns",
    "set_selection",
    "snippet",
    "source_arguments",
    "sync_widget",
    "table",
    "title_row",
    "undo_repair",
    "values_text",
]
