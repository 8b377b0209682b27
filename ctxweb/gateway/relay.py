"""One request, from the agent's socket to the provider's and back."""

import asyncio
import logging
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from django.db import Error

from ctxweb import protocols
from ctxweb.agents.base import Purpose
from ctxweb.core.phrases import phrase
from ctxweb.gateway import address, asgi, bodies, overheard
from ctxweb.gateway.asgi import Receive, Scope, Send
from ctxweb.gateway.bodies import ClientLeft, Share
from ctxweb.gateway.refusal import Refusal
from ctxweb.gateway.services import Services
from ctxweb.gateway.stream import Stream
from ctxweb.prompt.conversation import Conversation, Origin
from ctxweb.protocols import errors
from ctxweb.protocols.base import Protocol, Reply
from ctxweb.protocols.wire import HiddenHistory, TooDeep, Unreadable
from ctxweb.service import unmanaged
from ctxweb.service.call import Call
from ctxweb.service.callers import Credentials
from ctxweb.service.exchange import Exchange
from ctxweb.store import notices
from ctxweb.store.windows import Windows
from ctxweb.upstream import client

MOST_RETRIES = 4
# Seconds for which a reply's opening events are held while no content comes: long only where
# an overflow is plausible, since the agent sees nothing meanwhile.
HOLD, LONG_HOLD = 0.5, 15.0
NEAR_THE_LIMIT, SMALLEST_LIKELY_WINDOW = 0.6, 50_000

log = logging.getLogger(__name__)


class Relay:
    def __init__(self, services: Services, scope: Scope, receive: Receive, send: Send) -> None:
        self.services, self.scope, self.receive, self.send = services, scope, receive, send
        self.headers = asgi.as_mapping(scope["headers"])
        self.protocol = protocols.for_path(scope["path"]) if scope["method"] == "POST" else None
        path = scope["path"].rstrip("/")
        self.counts_tokens = bool(self.protocol and self.protocol.counts_tokens(path))
        self.provider = self.url = "-"
        self.passed_headers: client.HeaderList = []
        self.received = b""
        self.stream: Stream | None = None
        self.call = Call(services)

    @property
    def exchange(self) -> Exchange | None:
        return self.call.exchange

    async def run(self) -> None:
        started, outcome = time.monotonic(), "left"
        try:
            with (
                self.services.in_flight.share(bodies.LARGEST_BODY) as share,
                self.services.writes.open_call(),
            ):
                self.received = await share.receive(
                    self.receive, self.headers.get("content-length", "")
                )
                outcome = await self.unless_client_leaves(share)
        except Refusal as refusal:
            outcome = str(refusal.status)
            traceback.clear_frames(refusal.__traceback__)  # they hold the body, in a cycle
            await asgi.respond(
                self.send, refusal.status, refusal.body(self.protocol), refusal.headers
            )
        except ClientLeft:
            if self.stream and self.stream.ended:  # SDKs hang up as soon as they have read it all
                outcome = str(self.stream.status)
        self.services.metrics.requests.labels(self.provider, outcome).inc()
        session = self.exchange and self.exchange.session
        log.info(
            "%s %s %s %s %.2fs session=%s tokens=%s",
            self.scope["method"],
            self.provider,
            self.protocol.name if self.protocol else "other",
            outcome,
            time.monotonic() - started,
            session.public_id if session else "-",
            self.exchange.occupancy if self.exchange else "-",
        )

    async def unless_client_leaves(self, share: Share) -> str:
        """Sending to a client that has left raises nothing, and the user would pay for the rest."""
        work = asyncio.create_task(self.answer(share))
        watch = asyncio.create_task(asgi.disconnect(self.receive))
        try:
            await asyncio.wait([work, watch], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watch.cancel()
            work.cancel()
            await asyncio.wait([work])
        if work.cancelled():
            raise ClientLeft
        return work.result()

    async def answer(self, share: Share) -> str:
        failure, arrived = "", time.monotonic()
        try:
            await self.prepare(share)
            if self.protocol:
                self.services.metrics.waits.observe(time.monotonic() - arrived)
            stream = await self.call_provider()
            if self.lists_models_for_a_login() and stream.status == 200:
                await overheard.relay(stream, self.send, self.services, self.provider, share)
            else:
                await stream.relay(self.send)
            await stream.close()
            await self.call.recorded()
            await self.send({"type": "http.response.body"})
            return str(stream.status)
        except client.FAILURES as error:
            failure = client.describe(error)
            reason = f"the provider {self.provider} failed: {failure}"
            if self.stream and self.stream.committed:
                return "cut"  # the agent's connection is dropped too, which it knows to retry
            raise Refusal(502, reason) from None
        finally:
            failure = failure or self.providers_error()
            refused = self.stream is None or self.stream.status >= 400
            self.call.answered(self.stream.reply if self.stream else Reply(), refused, failure)
            if self.protocol and not (refused or self.counts_tokens):
                self.call.count_if_unread(self.provider)
            if self.stream:
                await self.stream.close()

    def providers_error(self) -> str:
        if not (self.stream and (error := self.stream.reply.error)):
            return ""
        words = errors.message_of(error, client.secrets_in(self.headers, urlsplit(self.url).query))
        return f"HTTP {self.stream.status}: {words}" if self.stream.status >= 300 else words

    def lists_models_for_a_login(self) -> bool:
        lists = self.scope["method"] == "GET" and self.scope["path"].endswith("/models")
        return lists and client.is_login(self.headers, self.url)

    # Before the provider

    async def prepare(self, share: Share) -> None:
        place = address.parse(self.scope["raw_path"], self.scope["query_string"], self.headers)
        if reason := protocols.turned_away(place.path, self.headers):
            raise Refusal(403, reason)
        self.passed_headers = asgi.for_provider(self.scope["headers"])
        threads, encoding = self.services.threads, self.headers.get("content-encoding", "")
        if self.protocol is None or encoding:
            await threads.run(self.route, place)
        if self.protocol is None:
            return
        try:
            body = await share.decompress(self.received, encoding)
            self.call.request_size = share.size
            known, conversation = await threads.run(self.route_and_read, self.protocol, body, place)
            if conversation:
                headers = asgi.as_mapping(self.passed_headers)
                credentials = Credentials(self.provider, self.protocol.name, self.url, headers)
                await self.call.plan(conversation, known, credentials, not self.counts_tokens)
                if len(body) > bodies.LARGEST_BODY // 2 and self.exchange and self.exchange.session:
                    notices.add(bodies.growing(), self.exchange.session.pk)
        except (TooDeep, RecursionError):
            raise Refusal(400, str(TooDeep())) from None
        except Unreadable as why:
            notices.add(
                phrase(
                    "A {protocol} request to {provider} went on unread: {why}.",
                    protocol=self.protocol.name,
                    provider=self.provider,
                    why=why,
                )
            )
        except Refusal:
            raise
        except Exception as error:
            notices.failure(
                "read or edit a request, and forwarded it with what edits it had", error
            )

    def route_and_read(
        self, protocol: Protocol, body: bytes, place: address.Address
    ) -> tuple[Windows, Conversation | None]:
        """Together, since each trip to a thread costs about as much as either."""
        return self.route(place), self.read(protocol, body, place)

    def route(self, place: address.Address) -> Windows:
        try:
            known = self.services.memory.known()
        except Error:
            raise Refusal(503, "its database cannot be read") from None
        providers = known.settings.all_providers
        if place.provider not in providers:
            raise Refusal(
                404, f"unknown provider {place.provider!r}; it knows {', '.join(providers)}"
            )
        self.provider, self.url = place.provider, providers[place.provider].base_url + place.target
        return known

    def read(self, protocol: Protocol, body: bytes, place: address.Address) -> Conversation | None:
        request = self.services.splitter.split(protocol, body)
        if refusal := protocol.refusal(request.fields):
            raise Refusal(400, "a mode that hides the history", refusal)
        origin = Origin(
            *(place.provider, place.workspace, place.session_id, place.path, self.headers),
            sends_key=bool(client.keys_in(self.headers, place.query)),
            account=client.account_of(self.headers),
            login=client.is_login(self.headers, self.url),
        )
        read = partial(self.services.reader.read, origin=origin, may_estimate=True)
        try:
            conversation = read(request)
        except HiddenHistory:
            conversation = read(replace(request, items=request.items[: request.opening()[0]]))
        else:
            if not protocol.hides_history(request.fields):
                conversation = self.services.first_release.as_stored(conversation)
                return (
                    replace(conversation, purpose=Purpose.SIDE)
                    if self.counts_tokens
                    else conversation
                )
        self.call.unmanaged = None if self.counts_tokens else conversation
        self.call.trimmed = unmanaged.trimmed(conversation, request)
        return None

    # With the provider

    async def call_provider(self) -> Stream:
        """Calls again, unseen by the agent, after a refusal that ctxweb may be able to mend."""
        repaired = False
        for retries_left in reversed(range(MOST_RETRIES + 1)):
            stream = await self.send_upstream()
            if self.exchange is None or self.counts_tokens or not retries_left:
                break
            await stream.hold(self.hold_seconds(self.exchange, stream.status))
            error = None if stream.reply.started else stream.reply.error
            if overflow := errors.overflow_in(stream.status, error):
                mended = await self.call.shrink(overflow)
            elif errors.too_bulky(stream.status, error):
                mended = await self.call.lighten()
            elif errors.refuses_signature(error):
                mended, repaired = not repaired and await self.call.repair(), True
            else:
                mended = False
                if errors.refuses_form(stream.status, error) and await self.call.retreat():
                    stream = await self.try_once_more(stream)
            if not mended:
                break
            await stream.close()
        if stream.status < 300 and not stream.reply.error:
            await self.call.accepted()
        return stream

    async def try_once_more(self, refused: Stream) -> Stream:
        """If that fails too, the agent gets the answer to what would have been sent anyway."""
        secrets = client.secrets_in(self.headers, urlsplit(self.url).query)
        words, passed = errors.message_of(refused.reply.error, secrets), False
        try:
            with suppress(*client.FAILURES):
                second = await self.send_upstream()
                if second.status < 300:
                    await second.hold(LONG_HOLD)
                    passed = not second.reply.error
        finally:
            await self.call.settle(passed, words)
            assert self.stream is not None
            kept, other = (self.stream, refused) if passed else (refused, self.stream)
            self.stream = kept
            if other is not kept:
                await other.close()
        return kept

    async def send_upstream(self) -> Stream:
        headers, body = self.passed_headers, self.received
        dropped = [b"accept-encoding"] if self.protocol else []
        prompt = self.exchange and self.exchange.prompt
        if edited := prompt.body if prompt and prompt.edited else self.call.trimmed:
            body = edited
            dropped.append(b"content-encoding")
        headers = [header for header in headers if header[0] not in dropped]
        if self.protocol:  # usage is read in passing
            headers.append((b"accept-encoding", b"identity"))
        response = await client.send(
            self.services.http, self.scope["method"], self.url, headers, body
        )
        self.stream = Stream(response, self.protocol)
        return self.stream

    @staticmethod
    def hold_seconds(exchange: Exchange, status: int) -> float:
        room = exchange.conditions.room or SMALLEST_LIKELY_WINDOW
        return LONG_HOLD if exchange.occupancy > NEAR_THE_LIMIT * room or status >= 400 else HOLD
