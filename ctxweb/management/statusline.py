"""`ctxweb statusline`. It runs after every message, and its time is that of its imports."""

import json
import os
import socket
import sys
from typing import Any
from urllib.parse import urlencode, urlsplit

from ctxweb.core.counts import rounded, short

DEFAULT_URL = "http://127.0.0.1:8787"
TOKEN_HEADER = "x-ctxweb-token"
PATIENCE = 1  # seconds


def main(arguments: list[str]) -> None:
    names = (name for name in os.environ if name.startswith("ANTHROPIC_"))  # each cloud has its own
    bases = (os.environ[name] for name in names if name.endswith("_BASE_URL"))
    agents_server = next((base.partition("/p/")[0] for base in bases if "/p/" in base), DEFAULT_URL)
    url = (arguments and given_url(arguments)) or agents_server
    sys.stdout.buffer.write(line_for(url.rstrip("/"), sys.stdin.buffer.read()).encode() + b"\n")


def given_url(arguments: list[str]) -> str:
    import argparse

    parser = argparse.ArgumentParser(
        "ctxweb statusline",
        description="Reads Claude Code's status-line JSON, and prints the state of its session.",
    )
    parser.add_argument("--url", help="ctxweb's (default: where the agent's base URL points)")
    return parser.parse_args(arguments).url


def line_for(server_url: str, given: bytes) -> str:
    """Never fails: Claude Code would show nothing at all."""
    try:
        query = urlencode({"sessionId": json.loads(given)["session_id"]})
    except (ValueError, LookupError, TypeError):
        return "ctxweb: standard input has no session_id"
    try:
        state = f"{server_url}/api/rich-indexing/state?{query}"
        status, body = get(state, agents_token())
        if status == 401 and (token := own_token(server_url)):
            status, body = get(state, token)
        if status == 401:
            return "ctxweb needs its token"
        answer = json.loads(body)
        if status == 404 and "detail" in answer:
            return "ctxweb: no step yet"
        return describe(answer["state"]["session"])
    except TimeoutError:
        return "ctxweb is slow to answer"
    except (OSError, ValueError, LookupError, TypeError):
        return "ctxweb is down"


def get(address: str, token: str = "") -> tuple[int, bytes]:
    """Importing http.client takes longer than all the rest. An HTTP/1.0 reply has no chunks."""
    url = urlsplit(address)
    secure = url.scheme == "https"
    link = socket.create_connection((url.hostname, url.port or (443 if secure else 80)), PATIENCE)
    if secure:
        import ssl

        link = ssl.create_default_context().wrap_socket(link, server_hostname=url.hostname)
    lines = [f"GET {url.path}?{url.query} HTTP/1.0", f"host: {url.netloc}"]
    lines += [f"{TOKEN_HEADER}: {token}"] if token else []
    with link, link.makefile("rb") as reply:
        link.sendall("\r\n".join([*lines, "", ""]).encode())
        head, _, body = reply.read().partition(b"\r\n\r\n")
    return int(head.split()[1]), body


def agents_token() -> str:
    """The agent has the token among its own headers."""
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    headers = (line.partition(":") for line in lines)
    tokens = [value for name, _, value in headers if name.strip().lower() == TOKEN_HEADER]
    return [os.environ.get("CTXWEB_TOKEN", ""), *tokens][-1].strip()


def own_token(server_url: str) -> str:
    """The data folder's, for a server that shows that it has it too."""
    from pathlib import Path

    from ctxweb.access import HEALTH_PATH, tokens

    token = tokens.read(Path(os.environ.get("CTXWEB_HOME") or "~/.ctxweb").expanduser())
    challenge = tokens.signed(token, tokens.FOR_CHALLENGE)
    _, answer = get(f"{server_url}{HEALTH_PATH}?challenge={challenge}")
    proof = tokens.proof(token, challenge, urlsplit(server_url).port or 80)
    return token if proof.encode() in answer else ""


def describe(session: dict[str, Any]) -> str:
    tokens, room = session["tokens"], session["room"]
    facts = [f"ctxweb {short(tokens)}"]
    if room:
        facts[0] += f" / {short(room)} ({rounded(100 * tokens, room)}%)"
    if (pending := session["engine"]["pending"]) and pending["state"] != "ready":
        facts.append("folding…")
    elif fold := session["lastCompaction"]:
        facts.append(f"folded {short(fold['tokensBefore'])} → {short(fold['tokensAfter'])}")
    if failed := session.get("failedSummaries"):
        facts.append(failures(failed))
    return " · ".join([*facts, *money(session["usage"])])


def failures(count: int) -> str:
    return f"the last {count} summaries failed" if count > 1 else "the last summary failed"


def money(usage: dict[str, Any]) -> list[str]:
    facts = []
    if usage["cost"] is not None:
        facts.append(f"${usage['cost']:,.2f}")
    if saved := round(usage["saved"] or 0, 2):
        facts.append(f"saved ${saved:,.2f}" if saved > 0 else f"${-saved:,.2f} over stock")
    elif usage["saved"] is None and usage["savedTokens"] > 0:
        facts.append(f"saved {short(usage['savedTokens'])} tokens")
    return facts
