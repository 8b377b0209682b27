"""The three kinds of error that ctxweb raises. A subclass exists only where it is caught by name.

Refused   Locked, CannotConnect, NoSummary, TooLarge, and the proxy's Refusal with its status
Invalid   Unreadable (a body), BadSyntax (an agent's file), InvalidSettings
Stale     Outdated (a decision of the policy)
"""


class Refused(Exception):
    """What was asked for cannot be done. The message says why, in words for the user."""


class Invalid(ValueError):
    """Some input is not what its format describes."""


class Stale(Exception):
    """Someone else changed it first."""
