"""Points agents at ctxweb, for one run or for good, and gives them back."""

from ctxweb.takeover.connection import Report, at_risk, connect, release
from ctxweb.takeover.in_use import cut_offs, keeping_in_use
from ctxweb.takeover.status import Status, start_command, state_of, statuses

__all__ = [
    "Report",
    "Status",
    "at_risk",
    "connect",
    "cut_offs",
    "keeping_in_use",
    "release",
    "start_command",
    "state_of",
    "statuses",
]
