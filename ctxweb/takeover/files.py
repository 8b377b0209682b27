"""An agent's files, kept as they were saved: byte-order mark, line ends, mode and links."""

import codecs
import os
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ctxweb.agents.setup import CannotConnect, Document, Setup
from ctxweb.takeover.formats import BadSyntax, format_of
from ctxweb.takeover.programs import output_of

PRIVATE = 0o600
LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class File:
    path: Path
    text: str = ""
    mode: int | None = None  # None: there is no such file
    encoding: str = "utf-8"
    newline: str = "\n"

    @classmethod
    def read(cls, path: Path) -> "File":
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            return cls(path)
        encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            raise BadSyntax(error.object.count(b"\n", 0, error.start) + 1, "not UTF-8") from None
        ends = set(LINE_END.findall(text))
        newline = ends.pop() if len(ends) == 1 else "\n"  # mixed ones stay in the text
        return cls(
            path, text.replace(newline, "\n"), path.stat().st_mode & 0o7777, encoding, newline
        )

    def write(self, text: str, mode: int) -> None:
        is_shared = self.path.exists() and self.path.stat().st_nlink > 1
        write = write_in_place if is_shared else write_atomically
        write(self.path, text.replace("\n", self.newline).encode(self.encoding), mode)


def write_in_place(path: Path, data: bytes, mode: int) -> None:
    """For a file with hard links, which a new file would leave behind."""
    path.chmod(mode | stat.S_IWUSR)
    try:
        with path.open("r+b") as file:
            file.write(b"\n" * (len(data) - file.seek(0, os.SEEK_END)))
            file.flush()  # a full disk fails here, with the text still whole
            file.seek(0)
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())
    finally:
        path.chmod(mode)


def write_atomically(path: Path, data: bytes, mode: int = PRIVATE) -> None:
    target = path.resolve()  # a link into a dotfiles repository stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        temporary.chmod(mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turns a fault with a file into a message that names it."""
    try:
        yield
    except ValueError as error:
        raise CannotConnect(f"{path}, {error}. The file was left as it is.") from None
    except OSError as error:
        raise CannotConnect(f"{path}: {error.strerror}. The file was left as it is.") from None


def read_document(path: Path) -> Document:
    with naming(path):
        return format_of(path).load(File.read(path).text)


def user_setup(project: Sequence[Path] = (), arguments: Sequence[str] = ()) -> Setup:
    env, home = dict(os.environ), Path.home()
    return Setup(env, home, read_document, os.path.exists, project, arguments, output_of)
