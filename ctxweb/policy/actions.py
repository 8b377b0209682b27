"""What to do."""

from dataclasses import dataclass

from ctxweb.core.edits import Checkpoint, Edit
from ctxweb.core.usage import Usage
from ctxweb.core.window import Window
from ctxweb.policy.state import Job


@dataclass(frozen=True)
class Start:
    """Queue a job for a worker."""

    job: Job


@dataclass(frozen=True)
class Summarise:
    """Have a model merge `base` with the messages before the job's cut."""

    job: Job
    base: Checkpoint


@dataclass(frozen=True)
class Keep:
    """Store a job with its checkpoint, as ready or as a spare."""

    job: Job


@dataclass(frozen=True)
class Drop:
    job: Job
    reason: str
    failed: bool = False


@dataclass(frozen=True)
class Pin:
    """Store an edit before the request is sent. With `job`, store that as applied too."""

    edit: Edit
    job: Job | None = None


@dataclass(frozen=True)
class Try:
    """Send the request once more under these withdrawals, and store nothing yet."""

    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class Withdraw:
    """Store a withdrawal before the reply is relayed."""

    edit: Edit
    reason: str


@dataclass(frozen=True)
class Wait:
    """The request does not fit. Ask again when the pending job has ended."""


@dataclass(frozen=True)
class Shorten:
    """Take tokens from the largest message of an agent's own compaction request."""

    excess: int


@dataclass(frozen=True)
class Resize:
    """Ask again with this window."""

    window: Window
    stated: bool  # by the provider. A guess is remembered only once it has worked...
    telling: bool = True  # ...and only if it says something about the model


@dataclass(frozen=True)
class Bill:
    usage: Usage


@dataclass(frozen=True)
class Tell:
    """Show this to the user, on the session's page."""

    text: str


Action = (
    Start | Summarise | Keep | Drop | Pin | Try | Withdraw | Wait | Shorten | Resize | Bill | Tell
)
