"""The line that tells the model how full its window is."""

from ctxweb.core.config import Reminder
from ctxweb.core.counts import rounded, short
from ctxweb.core.history import History


def line(occupancy: int, window: int) -> str:
    percent = rounded(100 * occupancy, window)
    return f"Context window: {short(occupancy)} / {short(window)} tokens used ({percent}%)"


def is_due(settings: Reminder, history: History, subagent: bool) -> bool:
    """At steps 1, 21, 41... of a turn, counted from the history so that a retry adds none."""
    wanted = settings.enabled and (settings.include_subagents or not subagent)
    return wanted and history.tallies[-1].turn_steps % settings.every_steps == 0
