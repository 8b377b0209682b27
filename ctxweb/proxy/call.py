"""The life of one request: read, identify, plan, send, record.

The request is stored while the provider thinks, and the reply before the agent sees its end.
"""

import logging
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

from django.db import Error
from django.utils import timezone

from ctxweb import protocols
from ctxweb.agents.base import Purpose
from ctxweb.policy.actions import Try
from ctxweb.prompt.conversation import Conversation, Origin
from ctxweb.protocols import errors
from ctxweb.protocols.base import Protocol, Reply
from ctxweb.protocols.wire import HiddenHistory, TooDeep, TooLarge
from ctxweb.proxy import address, asgi, billing, bodies, record, unmanaged
from ctxweb.proxy.asgi import Receive, Scope, Send
from ctxweb.proxy.errors import ClientLeft, Refusal
from ctxweb.proxy.exchange import Ending, Exchange
from ctxweb.proxy.mending import Mender
from ctxweb.proxy.services import Services
from ctxweb.proxy.stream import Stream
from ctxweb.proxy.writes import Writes
from ctxweb.store import notices
from ctxweb.upstream import client, keys
from ctxweb.worker.credentials import Credentials

MOST_RETRIES = 4
# Seconds for which a reply's opening events are held while no content comes: long only where
# an overflow is plausible, since the agent sees nothing meanwhile.
HOLD, LONG_HOLD = 0.5, 15.0
NEAR_THE_LIMIT, SMALLEST_LIKELY_WINDOW = 0.6, 50_000

log = logging.getLogger(__name__)


class Call:
    def __init__(self, services: Services, scope: Scope, receive: Receive, send: Send) -> None:
        self.services, self.scope, self.receive, self.to_agent = services, scope, receive, send
        self.headers = asgi.as_mapping(scope["headers"])
        self.protocol = protocols.for_path(scope["path"]) if scope["method"] == "POST" else None
        path = scope["path"].rstrip("/")
        self.counts_tokens = bool(self.protocol and self.protocol.counts_tokens(path))
        self.provider = self.url = "-"
        self.passed_headers: client.HeaderList = []
        self.received = b""
        self.mender, self.writes = Mender(services), Writes(services)
        self.exchange: Exchange | None = None
        self.unmanaged: Conversation | None = None  # the provider keeps its history...
        self.trimmed = b""  # ...and this is its body, if the gate has changed it
        self.stream: Stream | None = None
        self.sent_at = timezone.now()
        self.answering: int | None = None  # its session

    async def run(self) -> None:
        started, outcome = time.monotonic(), "left"
        try:
            with self.services.in_flight.share(bodies.LARGEST_BODY) as share:
                declared = self.headers.get("content-length", "")
                self.received = await share.receive(self.receive, declared)
                outcome = await asgi.unless_client_leaves(self.answer(share), self.receive)
        except Refusal as refusal:
            outcome = str(refusal.status)
            traceback.clear_frames(refusal.__traceback__)  # they hold the body, in a cycle
            body = refusal.body(self.protocol)
            await asgi.respond(self.to_agent, refusal.status, body, refusal.headers)
        except ClientLeft:
            if self.stream and self.stream.delivered:  # SDKs hang up at the last event
                outcome = str(self.stream.status)
        self.services.metrics.requests.labels(self.provider, outcome).inc()
        session = self.exchange and self.exchange.session
        protocol = self.protocol.name if self.protocol else "other"
        log.info(
            "%s %s %s %s %.2fs session=%s tokens=%s",
            *(self.scope["method"], self.provider, protocol),
            *(outcome, time.monotonic() - started, session.public_id if session else "-"),
            self.exchange.occupancy if self.exchange else "-",
        )

    async def answer(self, share: bodies.Share) -> str:
        """Returns the outcome, for the log."""
        failure = ""
        try:
            await self.prepare(share)
            if self.exchange and self.exchange.is_step:
                self.writes.request(self.exchange)
            stream = await self.send()
            await stream.relay(self.to_agent, partial(self.before_end, share))
            await self.to_agent({"type": "http.response.body"})
            return str(stream.status)
        except client.FAILURES as error:
            failure = client.describe(error)
            if self.stream and self.stream.committed:
                return "cut"  # the agent's connection is dropped too, which it knows to retry
            raise Refusal(502, f"the provider {self.provider} failed: {failure}") from None
        finally:
            self.record(failure)  # as far as it came, if either side has hung up
            self.after_end()
            if self.stream:
                await self.stream.close()

    async def prepare(self, share: bodies.Share) -> None:
        arrived, planners = time.monotonic(), self.services.planners
        place = address.parse(self.scope["raw_path"], self.scope["query_string"], self.headers)
        if reason := protocols.turned_away(place.path, self.headers):
            raise Refusal(403, reason)
        self.passed_headers = asgi.for_provider(self.scope["headers"])
        encoding, body = self.headers.get("content-encoding", ""), b""
        if self.protocol is None or encoding:
            await planners.run(self.route, place)
        if self.protocol is None:
            return
        try:
            body = await share.decompress(self.received, encoding)
            self.writes.size = share.size
            if conversation := await planners.run(self.read, self.protocol, body, place):
                await self.plan(conversation)
        except Refusal:
            raise
        except (TooDeep, RecursionError):
            raise Refusal(400, str(TooDeep())) from None
        except TooLarge as limit:
            raise Refusal(413, str(limit)) from None
        except Exception as error:
            self.exchange, origin = None, await planners.run(self.route, place)
            unread = self.protocol, body, origin, error, self.services.memory
            await planners.run(unmanaged.let_pass_unread, *unread)
        self.services.metrics.waits.observe(time.monotonic() - arrived)

    # Read

    def route(self, place: address.Address) -> Origin:
        try:
            providers = self.services.memory.known().settings.all_providers
        except Error:
            raise Refusal(503, "its database cannot be read") from None
        if place.provider not in providers:
            known = ", ".join(providers)
            raise Refusal(404, f"unknown provider {place.provider!r}; it knows {known}")
        self.provider, self.url = place.provider, providers[place.provider].base_url + place.target
        return Origin(
            *(place.provider, place.workspace, place.session_id, place.path, self.headers),
            sends_key=bool(keys.keys_in(self.headers, place.query)),
            account=keys.account_of(self.headers),
            login=keys.is_login(self.headers, self.url),
            source_id=place.source_id,
            allows_private=place.allows_private,
        )

    def read(self, protocol: Protocol, body: bytes, place: address.Address) -> Conversation | None:
        """None where the provider keeps the history, so that there is nothing to plan."""
        origin, histories = self.route(place), self.services.histories
        request = histories.split(protocol, protocol.unpacked(body, place.path))
        if refusal := protocol.refusal(request.fields):
            raise Refusal(400, "a mode that hides the history", refusal)
        try:
            conversation = histories.read(request, origin)
            if not protocol.hides_history(request.fields):
                purpose = Purpose.SIDE if self.counts_tokens else conversation.purpose
                return replace(conversation, purpose=purpose)
        except HiddenHistory:
            lead = request.items[: request.opening()[0]]
            conversation = histories.read(replace(request, items=lead), origin)
        self.unmanaged, self.trimmed = conversation, unmanaged.trimmed(conversation, request)
        self.writes.key = conversation.key
        return None

    # Identify and plan

    async def plan(self, conversation: Conversation) -> None:
        services, self.writes.key = self.services, conversation.key
        async with services.turns.take(conversation.key) as may_write:
            exchange = await services.planners.run(services.planner.plan, conversation, may_write)
        if may_write and services.planner.writing.is_stalled:
            services.writers.failing.set()  # so the reply need not wait for a lock as well
        self.exchange = exchange
        if session := exchange.stepping:
            self.answering = session.pk
            services.identifier.answering.append(session.pk)
            headers = asgi.as_mapping(self.passed_headers)
            credentials = Credentials(self.provider, conversation.protocol.name, self.url, headers)
            if conversation.origin.login:  # it is relayed, and nothing more
                services.worker.keyring.credentials.pop(session.pk, None)
            elif session.is_own:
                services.worker.keyring.credentials[session.pk] = credentials
            self.writes.discovering = services.discovery.start(exchange, credentials)
            if len(conversation.request.body) > bodies.LARGEST_BODY // 2:
                notices.add(bodies.growing(), session.pk)
        self.exchange = await self.mender.with_summary(exchange)

    # Send

    async def send(self) -> Stream:
        """Sends again, unseen by the agent, after a refusal that ctxweb may be able to mend."""
        stream = await self.send_once(self.exchange)
        if self.exchange is None or self.counts_tokens:
            return stream
        for _ in range(MOST_RETRIES):
            room = self.exchange.conditions.room or SMALLEST_LIKELY_WINDOW
            is_risky = self.exchange.occupancy > NEAR_THE_LIMIT * room or stream.status >= 400
            await stream.hold(LONG_HOLD if is_risky else HOLD)
            error = None if stream.reply.started else stream.reply.error
            mended, trial = await self.mender.mend(self.exchange, stream.status, error)
            if mended and trial:
                stream = await self.try_once_more(stream, mended, trial)
            if trial or not mended:
                break
            await stream.close()
            self.exchange, stream = mended, await self.send_once(mended)
        if stream.status < 300 and not stream.reply.error:
            await self.mender.accepted(self.exchange)
        return stream

    async def try_once_more(self, refused: Stream, without: Exchange, trial: Try) -> Stream:
        """If that fails too, the agent gets the answer to what would have been sent anyway."""
        words, kept = errors.message_of(refused.reply.error, self.secrets()), refused
        try:
            with suppress(*client.FAILURES):
                second = await self.send_once(without)
                if second.status < 300:
                    await second.hold(LONG_HOLD)
                    if not second.reply.error:
                        kept, withdraw = second, self.services.planner.withdraw
                        self.exchange = await self.mender.in_turn(withdraw, without, trial, words)
        finally:
            tried, self.stream = {refused, self.stream or refused}, kept
            for other in tried - {kept}:
                await other.close()
        return kept

    async def send_once(self, exchange: Exchange | None) -> Stream:
        body, dropped = self.received, [b"accept-encoding"] if self.protocol else []
        if edited := exchange.prompt.body if exchange and exchange.prompt.edited else self.trimmed:
            assert self.protocol is not None
            body = self.protocol.packed(edited, self.scope["path"])
            dropped.append(b"content-encoding")
        headers = [header for header in self.passed_headers if header[0] not in dropped]
        if self.protocol:  # the reply is read in passing
            headers.append((b"accept-encoding", b"identity"))
        method, self.sent_at = self.scope["method"], timezone.now()
        response = await client.send(self.services.http, method, self.url, headers, body)
        copies = bool(exchange or self.unmanaged) or self.lists_models()
        self.stream = Stream(response, self.protocol, copies)
        return self.stream

    def lists_models(self) -> bool:
        """With a subscription's sign-in, which ctxweb may not use to ask for itself."""
        lists = self.scope["method"] == "GET" and self.scope["path"].endswith("/models")
        return lists and keys.is_login(self.headers, self.url)

    def secrets(self) -> set[str]:
        return keys.secrets_in(self.headers, urlsplit(self.url).query)

    # Record

    async def before_end(self, share: bodies.Share) -> None:
        """The agent has yet to see the end of the reply."""
        assert self.stream is not None
        if self.protocol:
            self.record()
            await self.writes.done()
        elif self.lists_models() and self.stream.status == 200:
            known = self.services.memory.known
            await self.services.discovery.learn_from(self.stream, share, self.provider, known)

    def record(self, failure: str = "") -> None:
        if self.protocol is None or self.counts_tokens or self.writes.reply_ended.done():
            return
        self.writes.reply_ended.set_result(None)
        stream, exchange = self.stream, self.exchange
        reply, status = (stream.reply, stream.status) if stream else (Reply(), 502)
        if reply.error and not failure:
            words = errors.message_of(reply.error, self.secrets())
            failure = f"HTTP {status}: {words}" if status >= 300 else words
        refused = status >= 400 or bool(failure)
        ending = Ending(reply.usage, reply.started, reply.complete, failure, refused, reply.model)
        copy = bytes(stream.copy) if stream and status < 300 else b""
        if exchange:
            self.writes.reply(replace(exchange, ending=ending), copy, self.sent_at)
            session = None if exchange.conversation.origin.login else exchange.stepping
            if reply.started and session and session.is_own:  # for a summary from the cache
                self.services.worker.keyring.keep_prompt(session.pk, exchange.as_sent())
        elif self.unmanaged:
            self.writes.add(unmanaged.record, self.unmanaged, ending, copy)
        elif status < 400:
            self.writes.add(billing.unread, self.provider, timezone.now())

    def after_end(self) -> None:
        exchange, stream = self.exchange, self.stream
        if self.answering:
            self.services.identifier.answering.remove(self.answering)
        is_answered = stream and stream.delivered and stream.reply.started
        if is_answered and exchange and exchange.opens_without_an_id:
            self.writes.add(record.delivery, exchange)
