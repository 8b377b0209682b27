"""`serve.log`, which takes the output of a server that `run`, `connect` or launchd started."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from ctxweb.takeover.files import write_atomically

LARGEST = 2_000_000  # bytes
STANDARD_ERROR = 2


def path() -> Path:
    return settings.CTXWEB_HOME / "serve.log"


def is_in_use() -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(STANDARD_ERROR), path().stat())
    return False


def trim() -> None:
    """Copies and empties it. Were it renamed, the processes that have it open would follow."""
    with suppress(OSError):
        if path().stat().st_size > LARGEST:
            with path().open("r+b") as file:
                file.seek(-LARGEST, os.SEEK_END)
                end = file.read()
                file.truncate(0)
            write_atomically(path().with_suffix(".log.1"), end)


class Trimmer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        trim()


def keep_short() -> None:
    if is_in_use():
        trim()
        logging.getLogger().addHandler(Trimmer())
