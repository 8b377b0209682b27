"""What happened."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ctxweb.agents.base import Purpose
from ctxweb.core.edits import Checkpoint, Edit
from ctxweb.core.gate import Gate
from ctxweb.core.usage import Usage
from ctxweb.policy.state import Job
from ctxweb.protocols.errors import Overflow


@dataclass(frozen=True)
class Asked:
    """A request has come, and is about to be sent on."""

    served: bool = False  # this very point of the history has been sent before
    gate: Gate | None = field(default_factory=Gate)  # as selected; None: leave it as it is
    purpose: Purpose = Purpose.STEP
    must_fit: bool = True  # not so a call that only counts tokens
    may_wait: bool = True  # for a summary, if it does not fit


@dataclass(frozen=True)
class Overflowed:
    """The provider has refused the request as too large."""

    overflow: Overflow


@dataclass(frozen=True)
class TooBulky:
    """The provider has refused the request for its bytes, or for its images or messages."""


@dataclass(frozen=True)
class Refused:
    """The provider has refused the request, for a reason that ctxweb does not know."""

    edits: Sequence[Edit]  # all of the session's
    checkpoint_of: Callable[[Edit], Checkpoint]


@dataclass(frozen=True)
class Tolerated:
    """It has accepted the request of a `Try`, whose edits are in force."""

    edits: tuple[Edit, ...]
    words: str  # of its refusal


@dataclass(frozen=True)
class SignatureRefused:
    """The provider has refused the signature of some thinking."""


@dataclass(frozen=True)
class Served:
    """A step has been sent on. It comes again with `usage` if the reply took a while."""

    usage: Usage | None = None  # None: the reply has not ended yet
    is_new: bool = True  # neither a retry nor the second word of the same step
    is_latest: bool = True  # no later request of the session has come


@dataclass(frozen=True)
class Ordered:
    """The user has asked for a compaction now."""


@dataclass(frozen=True)
class Claimed:
    """A worker is about to begin a job."""

    job: Job
    # For a redo: the checkpoint that it writes again, and the one before that.
    redone: tuple[Checkpoint, Checkpoint] | None = None


@dataclass(frozen=True)
class Written:
    """A route has written the summary for a `Summarise`."""

    job: Job
    summary: str
    route: str


@dataclass(frozen=True)
class Failed:
    job: Job
    reason: str


Event = (
    Asked
    | Overflowed
    | TooBulky
    | Refused
    | Tolerated
    | SignatureRefused
    | Served
    | Ordered
    | Claimed
    | Written
    | Failed
)
