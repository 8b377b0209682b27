"""What a provider says that a call used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    prompt: int = 0  # all of the input: cache reads and writes are parts of it
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cleared: int = 0  # sent, but taken out by the provider's context editing: no part of `prompt`
