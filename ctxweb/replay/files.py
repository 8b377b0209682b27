"""Finds logs, tells each by its content, and reads it as a stream."""

import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

import zstandard

from ctxweb import agents
from ctxweb.agents.base import Agent
from ctxweb.agents.logs import LogReader, Record
from ctxweb.core.errors import Refused
from ctxweb.core.phrases import phrase
from ctxweb.protocols.wire import HiddenHistory, Json, Unreadable
from ctxweb.replay import assembly, bodies
from ctxweb.replay.script import Script

GZIP, ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
LONGEST_LINE = 64 << 20  # bytes, also of a file that is one document
TOLD_WITHIN = 500  # lines


class NoLog(Refused):
    """The one argument says why."""


def usual_folders(env: Mapping[str, str], home: Path) -> dict[Path, str]:
    """Where agents keep their logs, each with the pattern of the logs' names."""
    readers = (agent.log_reader for agent in agents.KNOWN if agent.log_reader)
    return {folder: each.pattern for each in readers if (folder := each.folder(env, home))}


def usual_logs(env: Mapping[str, str], home: Path) -> list[Path]:
    folders = usual_folders(env, home).items()
    return once_each(path for folder, pattern in folders for path in sorted(folder.glob(pattern)))


def files_in(paths: Iterable[Path]) -> list[Path]:
    inside = (sorted(path.rglob("*")) if path.is_dir() else [path] for path in paths)
    return once_each(path for found in inside for path in found)


def once_each(paths: Iterable[Path]) -> list[Path]:
    return list({path.resolve(): path for path in paths if not path.is_dir()}.values())


def scripts_in(path: Path, window: int = 0) -> Iterator[Script]:
    try:
        agent, reader = writer_of(path)
        yield from assembly.scripts_of(agent, records_in(path, reader), window, str(path))
    except OSError as error:
        raise NoLog(error.strerror or str(error)) from None


def writer_of(path: Path) -> tuple[Agent, LogReader]:
    if path.exists() and not path.is_file():
        raise NoLog(phrase("it is not a regular file"))
    for line in filter(None, islice(lines_in(path), TOLD_WITHIN)):
        for agent in agents.KNOWN:
            if agent.log_reader and agent.log_reader.recognises(line):
                return agent, agent.log_reader()
        if bodies.BodyReader.recognises(line):
            return bodies.sender_of(line), bodies.BodyReader()
    raise NoLog(phrase("it holds no conversation in a format that ctxweb knows"))


def records_in(path: Path, reader: LogReader) -> Iterator[Record]:
    for line in filter(None, lines_in(path)):
        with suppress(Unreadable, HiddenHistory, RecursionError):
            yield from reader.read(line)
    yield from reader.end()


def lines_in(path: Path) -> Iterator[Json]:
    """A line that is cut off, or is no JSON object, is an empty one."""
    with opened(path) as stream:
        first = stream.readline(LONGEST_LINE)
        if first.strip(b"\xef\xbb\xbf \t\r\n") == b"{":  # an indented document
            first += stream.read(LONGEST_LINE)
        if len(first) >= LONGEST_LINE:
            raise NoLog(phrase("its first line is over {size} MB", size=LONGEST_LINE >> 20))
        yield object_of(first)
        yield from map(object_of, iter(partial(stream.readline, LONGEST_LINE), b""))


def object_of(line: bytes) -> Json:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """An archive that is cut off is read as far as it goes."""
    damaged = suppress(EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError)
    with path.open("rb") as plain, damaged:
        if plain.peek().startswith(ZSTD):
            unpacked = zstandard.ZstdDecompressor().stream_reader(plain, read_across_frames=True)
            yield io.BufferedReader(unpacked)
        else:
            yield gzip.GzipFile(fileobj=plain) if plain.peek().startswith(GZIP) else plain
