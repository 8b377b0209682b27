"""What `connect` changed. Kept in a file, so that `release` needs neither server nor database."""

from datetime import datetime
from pathlib import Path

import msgspec
from django.conf import settings
from filelock import FileLock

from ctxweb.store.backup import records_folder
from ctxweb.takeover.files import PRIVATE, naming, write_atomically
from ctxweb.takeover.patch import Patch


class Written(msgspec.Struct):
    path: str
    patch: Patch
    mode: int | None  # the file's own; None where ctxweb made the file
    folders: list[str]  # that ctxweb made for it, innermost first


class Record(Written):
    """The file with the base URL, and any others."""

    written_at: datetime
    others: list[Written] = []
    program: str = ""  # the Python that the agent starts recall with

    @property
    def files(self) -> list[Written]:
        return [self, *self.others]


def path_of(agent_name: str) -> Path:
    return records_folder() / f"{agent_name}.json"


def lock() -> FileLock:
    return FileLock(settings.CTXWEB_HOME / "takeover.lock", mode=PRIVATE)


def load(agent_name: str) -> Record | None:
    path = path_of(agent_name)
    with naming(path):
        return msgspec.json.decode(path.read_bytes(), type=Record) if path.exists() else None


def save(agent_name: str, record: Record | None) -> None:
    if record is None:
        path_of(agent_name).unlink(missing_ok=True)
    else:
        write_atomically(path_of(agent_name), msgspec.json.encode(record))


def any_exists() -> bool:
    return any(records_folder().glob("*.json"))
