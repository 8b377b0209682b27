"""`/p/<provider>[/w/<workspace>][/s/<session>][/from[-private]/<source>]/<rest>`.

Headers can say the same.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from ctxweb.prompt.conversation import LONGEST_WORKSPACE
from ctxweb.proxy.errors import Refusal
from ctxweb.store import sessions

PATH = re.compile(
    r"/p/([^/]*)(?:/w/([^/]+))?(?:/s/([^/]+))?(?:/from(-private)?/([^/]+))?(.*)", re.DOTALL
)
AS_SENT = "%/?:@!$&'()*+,;=[]"


@dataclass(frozen=True)
class Address:
    provider: str
    workspace: str
    session_id: str
    path: str  # below the provider's base URL, still percent-encoded
    query: str
    source_id: str
    allows_private: bool

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path


def parse(raw_path: bytes, query: bytes, headers: Mapping[str, str]) -> Address:
    found = PATH.fullmatch(quote(raw_path, AS_SENT))
    if found is None:
        raise Refusal(404, "the path must start with /p/<provider>")
    *named, path = found.groups("")
    provider, workspace, session_id, private, source_id = map(unquote, named)
    source_id = source_id or headers.get("x-ctxweb-from", "").strip()
    allows_private = bool(private) or headers.get("x-ctxweb-allow-private", "").strip() == "1"
    workspace = workspace or headers.get("x-ctxweb-workspace", "").strip()
    session_id = session_id or headers.get("x-ctxweb-session", "").strip()
    if session_id and not sessions.is_id(session_id):
        raise Refusal(400, f"a session id is 1 to {sessions.LONGEST_ID} printable characters")
    if len(workspace) > LONGEST_WORKSPACE or not workspace.isprintable():
        raise Refusal(400, f"a workspace is at most {LONGEST_WORKSPACE} printable characters")
    # Some servers decode twice, take a backslash for a slash, or drop what follows a semicolon.
    if ".." in re.split(r"[/\\;]", unquote(unquote(path))):
        raise Refusal(400, "a path may not climb out of its provider's base URL")
    return Address(
        provider, workspace, session_id, path, quote(query, AS_SENT), source_id, allows_private
    )
