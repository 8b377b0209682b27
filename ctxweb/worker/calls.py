"""One call of ctxweb's own to a model."""

import asyncio
import re
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import httpx
from django.utils import timezone

from ctxweb.core.config import Provider
from ctxweb.core.phrases import phrase
from ctxweb.core.usage import Usage
from ctxweb.protocols import PROTOCOLS, errors
from ctxweb.protocols.base import Protocol, Question, Reply
from ctxweb.protocols.replies import ReplyReader
from ctxweb.protocols.wire import Json, encode, storable
from ctxweb.upstream import client, keys
from ctxweb.worker.credentials import Credentials

SECONDS = 300  # without anything new
KEEP_ALIVE = re.compile(
    rb'(?:\s|:.*|event: ?(?:ping|keepalive)|data: ?\{"type": ?"(?:ping|keepalive)".*)*+'
)
LARGEST_ANSWER = 32 * 2**20  # bytes, with a stream's framing
LONGEST_RETRY_AFTER = 3600  # seconds
OWN_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "x-ctxweb-purpose": "compaction",
}
NOT_BORROWED = ("content-encoding", "content-length", "idempotency-key", "accept")
NO_SUCH_PATH = (404, 405)
WEB_PAGE = phrase(
    "it answered with a web page: check the provider's baseUrl, and any proxy's sign-in"
)


@dataclass(frozen=True, repr=False)
class Endpoint:
    protocol: Protocol
    url: str
    headers: dict[str, str]
    second_guess: str = ""  # a base URL does not always tell whether /v1 must follow it

    @classmethod
    def with_key(cls, provider: Provider, protocol_name: str, key: str, model: str) -> "Endpoint":
        protocol = PROTOCOLS[protocol_name]
        url = protocol.call_url(provider.base_url, model)
        path = url.removeprefix(provider.base_url)
        bare = path.removeprefix(protocol.version)
        other = provider.base_url + (protocol.version + path if path == bare else bare)
        return cls(protocol, url, protocol.key_headers(key), other)

    @classmethod
    def borrowed(cls, credentials: Credentials, model: str) -> "Endpoint":
        protocol = PROTOCOLS[credentials.protocol]
        headers = {k: v for k, v in credentials.headers.items() if k not in NOT_BORROWED}
        return cls(protocol, protocol.url_for_model(credentials.url, model), headers)

    def alone(self) -> "Endpoint":
        """For a body of ctxweb's own make."""
        unfit = self.protocol.needs_callers_body
        return replace(self, headers={k: v for k, v in self.headers.items() if not unfit(k)})

    def question(self, model: str, system: str, text: str, max_tokens: int, effort: str) -> Json:
        host = client.host_of(self.url)
        return self.protocol.ask(Question(host, model, system, text, max_tokens, effort))


@dataclass(frozen=True)
class Answer:
    text: str = ""
    error: str = ""
    usage: Usage = field(default_factory=Usage)
    unreported: bool = False  # the model has worked, and `usage` does not hold all of that
    status: int = 0
    overflow: errors.Overflow | None = None
    retry_at: datetime | None = None
    # The route is up, and it may well take the same request in another form.
    form_refused: bool = False
    effort_refused: bool = False


async def ask(http: httpx.AsyncClient, endpoint: Endpoint, body: Json) -> Answer:
    answer = await post(http, endpoint, body)
    if answer.status not in NO_SUCH_PATH or not endpoint.second_guess:
        return answer
    second = await post(http, replace(endpoint, url=endpoint.second_guess), body)
    return answer if second.status in NO_SUCH_PATH or second.error == WEB_PAGE else second


async def ask_alone(
    http: httpx.AsyncClient,
    endpoint: Endpoint,
    model: str,
    system: str,
    text: str,
    max_tokens: int,
    effort: str,
) -> Answer:
    """A model that refuses to go without reasoning gets the least that all of them take."""
    endpoint = endpoint.alone()
    answer = await ask(http, endpoint, endpoint.question(model, system, text, max_tokens, effort))
    if answer.effort_refused and effort in ("none", "minimal"):
        return await ask(http, endpoint, endpoint.question(model, system, text, max_tokens, "low"))
    return answer


async def post(http: httpx.AsyncClient, endpoint: Endpoint, body: Json) -> Answer:
    headers, opening, reader = endpoint.headers | OWN_HEADERS, b"", None
    try:
        async with (
            asyncio.timeout(SECONDS) as deadline,
            aclosing(await client.send(http, "POST", endpoint.url, headers, encode(body))) as sent,
        ):
            reader = ReplyReader(endpoint.protocol, sent.status_code)
            async for chunk in sent.aiter_bytes():
                opening = opening or chunk.lstrip()[:1]
                reader.feed(chunk)
                if not KEEP_ALIVE.fullmatch(chunk):
                    deadline.reschedule(asyncio.get_running_loop().time() + SECONDS)
                if sent.num_bytes_downloaded > LARGEST_ANSWER:
                    return abandoned(phrase("its answer did not end"), reader.reply)
    except (*client.FAILURES, ValueError) as error:  # ValueError: a key that is no header value
        if (reader and sent.status_code < 300) or deadline.expired():
            return abandoned(client.describe(error), reader.reply if reader else Reply())
        return Answer(error=client.describe(error))

    reply, status = reader.finish(), sent.status_code
    if status < 300 and opening == b"<":
        return Answer(error=WEB_PAGE, status=status)
    unreported = reply.started and not (reply.complete and reply.usage.billed.prompt)
    answer = Answer(usage=reply.usage, unreported=unreported, status=status)
    secrets = keys.secrets_in(endpoint.headers, urlsplit(endpoint.url).query)
    if reply.refusal:
        reason = errors.message_of(reply.refusal, secrets)
        return replace(answer, error=phrase("it refused to answer: {reason}", reason=reason))
    if not reply.error:
        text = storable("".join(map(str, reply.text)))
        return replace(
            answer, text=text, error=fault_of(reply, text), form_refused=reply.calls_tool
        )
    overflow = errors.overflow_in(status, reply.error)
    return replace(
        answer,
        error=f"HTTP {status}: {errors.message_of(reply.error, secrets)}",
        overflow=overflow,
        retry_at=retry_time(sent.headers, reply.error),
        form_refused=status in (400, 413, 422)
        or bool(overflow)
        or errors.refuses_roles(reply.error),
        effort_refused=status in (400, 422) and errors.refuses_effort(reply.error),
    )


def abandoned(why: str, so_far: Reply) -> Answer:
    """The provider bills such a call all the same."""
    return Answer(error=why, usage=so_far.usage, unreported=True)


def fault_of(reply: Reply, text: str) -> str:
    if reply.calls_tool:
        return phrase("it answered with a tool call")
    if reply.cut_off or not reply.complete:
        return phrase("its answer was cut off")
    return "" if text.strip() else phrase("its answer was empty")


def retry_time(headers: httpx.Headers, error: object) -> datetime | None:
    now, retry_after = timezone.now(), headers.get("retry-after") or errors.retry_delay(error)
    try:
        if headers.get("retry-after-ms", "")[:1].isdigit():
            seconds = float(headers["retry-after-ms"]) / 1_000
        elif retry_after[:1].isdigit():
            seconds = float(retry_after)
        else:
            seconds = (parsedate_to_datetime(retry_after) - now).total_seconds()
    except (ValueError, TypeError):
        return None
    return now + timedelta(seconds=min(seconds, LONGEST_RETRY_AFTER))
