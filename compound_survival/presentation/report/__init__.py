"""One self-contained HTML page on a fit."""

from compound_survival.presentation.report.outlook import Outlook, look_ahead
from compound_survival.presentation.report.page import render, to_html

__all__ = ["Outlook", "look_ahead", "render", "to_html"]
