"""What a session's summary needs from its caller. It stays in this process's memory."""

import time
from dataclasses import dataclass, field

from cachetools import TTLCache

from ctxweb.core.config import Settings
from ctxweb.core.history import History
from ctxweb.core.phrases import phrase
from ctxweb.store import notices
from ctxweb.store.cache import MEGABYTE, Cache
from ctxweb.store.models import Session

KEY_SECONDS = 12 * 3_600
PROMPT_SECONDS = 3_600
PROMPT_BYTES = 96 * MEGABYTE
CROWDED = phrase(
    "More sessions are at work than this process keeps prompts for, so some summaries cannot "
    "be read from the provider's cache, and cost more. Another node would share the load."
)


@dataclass(frozen=True, repr=False)
class Credentials:
    provider: str
    protocol: str
    url: str
    headers: dict[str, str]

    def is_for(self, provider: str, base_url: str) -> bool:
        return self.provider == provider and self.url.startswith(base_url)


@dataclass(frozen=True, repr=False)
class SentPrompt:
    """A request exactly as the provider got it, and so as its cache holds it."""

    body: bytes
    checkpoint_id: int | None
    history: History
    item_count: int
    removed: tuple[int, ...]  # messages of its tail that were not sent
    cache_seconds: float
    sent_at: float = field(default_factory=time.monotonic)

    def head_items(self, history: History, cut: int) -> int | None:
        """How many of its items stand for the messages before `cut`, if it holds them all."""
        length = len(self.history)
        if cut > length or history.tallies[cut].trail != self.history.tallies[cut].trail:
            return None
        return self.item_count - (length - cut - sum(at >= cut for at in self.removed))


class Keyring:
    """The callers' keys and last prompts, by session. Used from the event loop only."""

    def __init__(self) -> None:
        self.credentials: TTLCache[int, Credentials] = TTLCache(10_000, KEY_SECONDS)
        self._prompts: Cache[int, SentPrompt] = Cache(PROMPT_BYTES, PROMPT_SECONDS)

    def key_for(self, session: Session, settings: Settings) -> Credentials | None:
        """One that was sent to another provider, or to an older address, is forgotten."""
        held, provider = (
            self.credentials.get(session.pk),
            settings.all_providers.get(session.provider),
        )
        if held and provider and held.is_for(session.provider, provider.base_url):
            return held
        self.credentials.pop(session.pk, None)
        return None

    def keep_prompt(self, session_id: int, prompt: SentPrompt) -> None:
        size = len(prompt.body)
        if size <= PROMPT_BYTES and self._prompts.put(session_id, prompt, size):
            notices.add(CROWDED)

    def cached_prompt(self, session_id: int) -> SentPrompt | None:
        """Once the provider's cache is cold, a transcript costs no more."""
        sent = self._prompts.get(session_id)
        return sent if sent and time.monotonic() - sent.sent_at < sent.cache_seconds else None

    def expire(self) -> None:
        self.credentials.expire()
        self._prompts.expire()
