"""The token that ctxweb makes for itself, and the things that stand for a token."""

import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path

FILE_NAME = "token"
LINK_SECONDS = 86_400


def read(home: Path) -> str:
    with suppress(OSError):
        return (home / FILE_NAME).read_text(errors="replace").strip()
    return ""


def generate(home: Path) -> str:
    """The data folder's token, which is made if there is none."""
    from filelock import FileLock  # too slow an import for the status line

    path = home / FILE_NAME
    with FileLock(path.with_suffix(".lock"), mode=0o600):
        path.touch(0o600)
        path.chmod(0o600)
        if not (token := read(home)):
            path.write_text(token := secrets.token_urlsafe())
    return token


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def signed(token: str, purpose: str, text: str = "") -> str:
    """`text`, or a random one, and a signature that is good for nothing but `purpose`."""
    text = text or secrets.token_hex(16)
    message = (purpose + text).encode(errors="replace")
    return f"{text}.{hmac.new(token.encode(), message, hashlib.sha256).hexdigest()}"


def is_signed(given: str, token: str, purpose: str) -> bool:
    text = given.partition(".")[0]
    return text.isalnum() and same_secret(given, signed(token, purpose, text))


# A purpose ends in a space, which no signed text holds. A cookie has none, as in 0.2.0.
FOR_COOKIE, FOR_LINK, FOR_CHALLENGE = "", "link ", "challenge "


def link(server_url: str, token: str) -> str:
    ticket = signed(token, FOR_LINK, f"{int(time.time()) + LINK_SECONDS}x{secrets.token_hex(6)}")
    return f"{server_url}/sign-in?ticket={ticket}"


def is_good_ticket(ticket: str, token: str) -> bool:
    return is_signed(ticket, token, FOR_LINK) and int(ticket.partition("x")[0]) > time.time()


def proof(token: str, challenge: str, port: int) -> str:
    """Shows that a server has the token. With its port, so that no other can pass it on."""
    return signed(token, f"proof {port} ", challenge).rpartition(".")[2]
