"""A conversation as ctxweb sees it, whichever protocol carried it."""

from enum import StrEnum

from msgspec import Struct

UNCHANGED = "unchanged"  # the name of a result that only points back at an earlier one
FAILED = "failed"  # the name of a result that its agent has flagged as an error
SERVER_SIDE = "server:"  # starts the name of a call that the provider answers itself


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"  # tool results are on the user's side
    ASSISTANT = "assistant"


class Kind(StrEnum):
    TYPED = "typed"  # by the person
    STANDING = "standing"  # an instruction that stays in force: AGENTS.md, a catalog
    EVENT = "event"  # a notice or a skill's body, injected by the agent
    SUMMARY = "summary"  # what the agent's own compaction left of an earlier history
    SAID = "said"  # the model's text
    THINKING = "thinking"
    CALL = "call"
    RESULT = "result"
    MEDIA = "media"  # an image or a file; the text is its block, as JSON
    RECORD = "record"  # a protocol item that sets tools or options; the text is its JSON
    OTHER = "other"  # of a type that ctxweb does not know; the text is its JSON


class Part(Struct, frozen=True, gc=False):
    kind: Kind
    text: str
    call_id: str = ""
    # A call's tool. For a standing instruction or a record, its topic: a later one on the
    # same topic replaces it, and those without a topic add up.
    name: str = ""
    # Given where the text does not tell: images, hidden reasoning, a count made earlier.
    tokens: int | None = None
    within: str = ""  # the call at the end of whose result an instruction was found


class Message(Struct, frozen=True, gc=False):
    role: Role
    parts: tuple[Part, ...]
