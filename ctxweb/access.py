"""Who gets in. One check for pages, API and gateway.

Without a token, only this machine's own programs and ctxweb's own pages. With one, whoever
holds it. A web page from elsewhere never does: that also stands in for CSRF tokens.
"""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from django.http.cookie import parse_cookie

COOKIE = "ctxweb_session"
TOKEN_HEADER = "x-ctxweb-token"
SIGN_IN_PATH = "/sign-in"
OPEN_PATHS = ("/healthz", SIGN_IN_PATH, "/language", "/translations.js")


@dataclass(frozen=True)
class Denial:
    status: int
    reason: str


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_page(path: str) -> bool:
    return not path.startswith(("/p/", "/api/", "/metrics")) or path == "/api/docs"


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def cookie_for(token: str, nonce: str) -> str:
    """Stands for the token in one browser, on every node, until the token changes."""
    signature = hmac.new(token.encode(), nonce.encode(errors="replace"), hashlib.sha256)
    return f"{nonce}.{signature.hexdigest()}"


def needs_cookie(path: str, headers: Mapping[str, str], token: str) -> bool:
    """Whether nothing but a sign-in could let this request in."""
    is_open = path in OPEN_PATHS or path.startswith("/static/")
    return bool(token) and not is_open and not same_secret(headers.get(TOKEN_HEADER, ""), token)


def check(method: str, path: str, headers: Mapping[str, str], token: str) -> Denial | None:
    host = headers.get("host", "").lower()
    try:
        hostname = urlsplit(f"//{host}").hostname or ""
        origin = urlsplit(headers.get("origin", f"//{host}").lower()).netloc
    except ValueError:
        return Denial(403, "the Host or Origin header is not an address")
    if not token and ("@" in host or not is_loopback(hostname)):
        return Denial(403, "the Host is not loopback; other hosts need CTXWEB_TOKEN")
    if origin != host:
        return Denial(403, "the request comes from a foreign Origin")
    followed_a_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if cross_site and not (followed_a_link and is_page(path)):
        return Denial(403, "the request comes from another site")
    if not needs_cookie(path, headers, token):
        return None
    # That the sign-in has not ended since takes the database: `web.sign_in` sees to it.
    cookie = parse_cookie(headers.get("cookie", "")).get(COOKIE, "")
    signed = same_secret(cookie, cookie_for(token, cookie.partition(".")[0]))
    if signed and not path.startswith("/p/"):
        return None
    return Denial(401, f"the {TOKEN_HEADER} header is missing or wrong")
