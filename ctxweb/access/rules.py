"""One check for pages, API and gateway.

With CTXWEB_TOKEN, whoever holds it gets in. Without, the server's own user does: known by the
kernel's word, or else by the data folder's token. A web page from elsewhere never gets in, which
also stands in for CSRF tokens.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from django.conf import settings
from django.http.cookie import parse_cookie

from ctxweb.access import (
    COOKIE,
    HEALTH_PATH,
    SIGN_IN_PATH,
    TOKEN_HEADER,
    is_loopback,
    is_page,
    tokens,
)
from ctxweb.access.peers import Peer

VISIT = "ctxweb.visit"  # its key in a request's scope
OPEN_PATHS = (HEALTH_PATH, SIGN_IN_PATH, "/language", "/translations.js")
PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
ORIGIN = re.compile(r"^https?://[^/]*")


@dataclass(frozen=True)
class Denial:
    status: int
    reason: str


@dataclass(frozen=True)
class Visit:
    method: str
    path: str
    headers: Mapping[str, str]
    peer: Peer
    own_token: str

    @property
    def token(self) -> str:
        """The one that this caller is asked for. Empty for the owner."""
        # The user who runs a proxy says nothing of who is behind it.
        is_owner = self.peer is Peer.OWNER and not any(map(self.headers.get, PROXY_HEADERS))
        return settings.CTXWEB_TOKEN or ("" if is_owner else self.own_token)

    @property
    def cookie_name(self) -> str:
        """A host's ports share their cookies, and the demo has another token than the server."""
        port = self.headers.get("host", "").rpartition(":")[2]
        return f"{COOKIE}_{port}" if port.isdecimal() and not settings.CTXWEB_TOKEN else COOKIE

    @property
    def cookie(self) -> str:
        return parse_cookie(self.headers.get("cookie", "")).get(self.cookie_name, "")

    @property
    def needs_cookie(self) -> bool:
        """Whether nothing but a sign-in could let it in."""
        is_open = self.path in OPEN_PATHS or self.path.startswith("/static/")
        shown = self.headers.get(TOKEN_HEADER, "")
        return bool(self.token) and not is_open and not tokens.same_secret(shown, self.token)

    def denial(self) -> Denial | None:
        return self.as_stranger() or self.as_foreign_page() or self.for_want_of_token()

    def as_stranger(self) -> Denial | None:
        if self.peer is not Peer.STRANGER or settings.CTXWEB_TOKEN or self.path == HEALTH_PATH:
            return None
        return Denial(
            403,
            "another user of this machine runs this server, and it admits no one else. Start your "
            "own on another --port. To let in others, a container or a proxy, set CTXWEB_TOKEN",
        )

    def as_foreign_page(self) -> Denial | None:
        host = self.headers.get("host", "").lower()
        try:
            hostname = urlsplit(f"//{host}").hostname or ""
            origin = urlsplit(self.headers.get("origin", f"//{host}").lower()).netloc
        except ValueError:
            return Denial(403, "the Host or Origin header is not an address")
        if not settings.CTXWEB_TOKEN and ("@" in host or not is_loopback(hostname)):
            return Denial(403, "the Host is not loopback; other hosts need CTXWEB_TOKEN")
        if origin != host:
            return Denial(403, "the request comes from a foreign Origin")
        followed_a_link = self.method == "GET" and self.headers.get("sec-fetch-dest") == "document"
        cross_site = self.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if cross_site and not (followed_a_link and is_page(self.path)):
            return Denial(403, "the request comes from another site")
        return None

    def for_want_of_token(self) -> Denial | None:
        if not self.needs_cookie:
            return None
        if self.path.startswith("/p/"):
            # Its caller brings a key. But a stranger could make itself unseen, by hanging up.
            let_in = not settings.CTXWEB_TOKEN and self.peer is not Peer.UNSEEN
        else:  # that the sign-in has not ended since takes the database: `web.sign_in` sees to it
            let_in = tokens.is_signed(self.cookie, self.token, tokens.FOR_COOKIE)
        if let_in:
            return None
        reason = f"the {TOKEN_HEADER} header is missing or wrong"
        if not settings.CTXWEB_TOKEN:
            reason += (
                ". This server cannot tell which user calls, so send the text of the file "
                f"`{tokens.FILE_NAME}` in its data folder"
            )
        return Denial(401, reason)

    def sign_in_address(self, asked: str) -> str:
        """It leads back to the page that was asked for, or else to the one that was acting."""
        acting = self.headers.get("hx-current-url")
        if acting is None:
            acting = asked if self.method == "GET" else self.headers.get("referer", "")
        page = ORIGIN.sub("", acting)
        return f"{SIGN_IN_PATH}?{urlencode({'next': page})}" if page else SIGN_IN_PATH
