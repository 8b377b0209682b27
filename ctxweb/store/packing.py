"""Text that SQLite keeps compressed. PostgreSQL compresses long values by itself."""

import threading
from typing import Any

import zstandard
from django import db
from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

SHORTEST_PACKED = 256  # characters; a shorter text gains little


class Codec(threading.local):
    """One for each thread, since making one takes longer than packing a usual text."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor().compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = Codec()


def pack(text: str) -> str | bytes:
    return text if len(text) < SHORTEST_PACKED else _codec.compress(text.encode())


def stored_form(text: str) -> str | bytes:
    """For a query that does not go through `PackedText`."""
    return pack(text) if db.connection.vendor == "sqlite" else text


class PackedText(models.TextField):
    """An SQLite column takes text and bytes alike, so what was stored plain stays as it is."""

    def get_db_prep_value(
        self, value: Any, connection: BaseDatabaseWrapper, prepared: bool = False
    ) -> Any:
        text = super().get_db_prep_value(value, connection, prepared)
        return pack(text) if connection.vendor == "sqlite" and isinstance(text, str) else text

    def from_db_value(self, value: str | bytes | None, *_: object) -> str | None:
        return _codec.decompress(value).decode() if isinstance(value, bytes) else value

    def get_lookup(self, lookup_name: str) -> Any:
        """SQL cannot look inside a packed text, and would silently miss it."""
        return super().get_lookup(lookup_name) if lookup_name in ("exact", "isnull") else None
