"""What a session's caller lends for its summaries. It stays in this process's memory."""

from dataclasses import dataclass

from cachetools import TTLCache

from ctxweb.core.history import History

KEY_SECONDS = 12 * 3600
PROMPT_SECONDS = 600  # by then the provider's cache is cold, and a transcript costs no more
PROMPT_BYTES = 12 * 2**20


@dataclass(frozen=True, repr=False)
class Credentials:
    provider: str
    protocol: str
    url: str
    headers: dict[str, str]


@dataclass(frozen=True, repr=False)
class SentPrompt:
    """A request exactly as the provider got it, and so as its cache holds it."""

    body: bytes
    checkpoint_id: int | None
    length: int  # of the history behind it, in messages
    trail: str
    item_count: int
    removed: tuple[int, ...]  # messages of its tail that were not sent

    def head_items(self, history: History, cut: int) -> int | None:
        """How many of its items stand for the messages before `cut`, if it holds them all."""
        if (
            not cut <= self.length <= len(history)
            or history.tallies[self.length].trail != self.trail
        ):
            return None
        return self.item_count - (self.length - cut - sum(at >= cut for at in self.removed))


class Loans:
    """By session. Used from the event loop only."""

    def __init__(self) -> None:
        self.credentials: TTLCache[int, Credentials] = TTLCache(10_000, KEY_SECONDS)
        self.prompts: TTLCache[int, SentPrompt] = TTLCache(
            PROMPT_BYTES, PROMPT_SECONDS, getsizeof=lambda prompt: len(prompt.body)
        )

    def keep_prompt(self, session_id: int, prompt: SentPrompt) -> None:
        if len(prompt.body) <= PROMPT_BYTES:
            self.prompts[session_id] = prompt

    def expire(self) -> None:
        self.credentials.expire()
        self.prompts.expire()
