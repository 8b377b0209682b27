"""A scripted provider on loopback, strict about each protocol and about its window."""

import json
import socket
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import rules

MODEL = "test-model"
SUMMARY = (
    "<analysis>Private musing.</analysis>\n<summary>\n"
    "## Primary Request and Intent\nMend the invoice parser.\n"
    "## Current Work\nReading its modules.\n</summary>"
)


@dataclass
class Call:
    method: str
    path: str
    headers: dict[str, str]
    raw: bytes
    answered: bytes = b""
    caller_left: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @cached_property
    def text(self):
        """The whole request as one string, whichever way its JSON was escaped."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def protocol(self):
        return rules.protocol_of(self.path) if self.method == "POST" else None

    @property
    def model(self):
        return self.body.get("model") or self.path.partition("/models/")[2].partition(":")[0]

    @property
    def is_summary(self):
        return self.headers.get("x-ctxweb-purpose") == "compaction"

    @cached_property
    def units(self):
        return rules.units(self.protocol, self.body)

    @property
    def size(self):
        return sum(map(len, self.units)) // 4

    @cached_property
    def checkpoint(self):
        """The text of the checkpoint that the request holds, or None."""
        return next((text for text in strings(self.body) if "<compacted-summary>" in text), None)


def strings(value):
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings(member)
    elif isinstance(value, str):
        yield value


@dataclass
class Answer:
    chunks: Iterable[bytes]  # a generator may wait between them; a None drops the connection
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})


def as_json(value, status=200, **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    return Answer(
        [json.dumps(value).encode()], status, {"content-type": "application/json", **headers}
    )


def failure(status, message, **headers):
    return as_json({"error": {"message": message, "type": "error"}}, status, **headers)


def event(value):
    name = f"event: {value['type']}\n" if "type" in value else ""
    return f"{name}data: {json.dumps(value, ensure_ascii=False)}\n\n".encode()


def completion(call, text="Noted.", prompt=None, cached=0, finish="stop"):
    """An answer in the call's protocol. `finish` is stop, length, tool or refusal."""
    prompt = call.size if prompt is None else prompt
    if call.protocol == "gemini":
        return gemini(call, text, prompt, cached, finish)
    write = {"chat": chat, "messages": messages, "responses": responses}[call.protocol]
    whole, events = write(call, text, prompt, cached, finish)
    if not call.body.get("stream"):
        return as_json(whole)
    return Answer([*map(event, events), *[b"data: [DONE]\n\n"] * (call.protocol == "chat")])


def chat(call, text, prompt, cached, finish):
    message = {"role": "assistant", "content": text}
    if finish == "tool":
        function = {"name": "read", "arguments": "{}"}
        message["tool_calls"] = [{"index": 0, "id": "x", "type": "function", "function": function}]
    reason = {"tool": "tool_calls", "refusal": "content_filter"}.get(finish, finish)
    end = {"index": 0, "finish_reason": reason}
    usage = {"prompt_tokens": prompt, "completion_tokens": 7, "total_tokens": prompt + 7}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    about = {"id": "answer", "model": call.body["model"], "created": 0}
    return about | {"choices": [end | {"message": message}], "usage": usage}, [
        about | {"choices": [{"index": 0, "delta": {"role": "assistant", "content": ""}}]},
        about | {"choices": [{"index": 0, "delta": message}]},
        about | {"choices": [end | {"delta": {}}]},
        about | {"choices": [], "usage": usage},
    ]


def messages(call, text, prompt, cached, finish):
    thinking = {
        "type": "thinking",
        "thinking": "Hm.",
        "signature": rules.signature_after(call.units),
    }
    content = [thinking, {"type": "text", "text": text}]
    if finish == "tool":
        content.append({"type": "tool_use", "id": "x", "name": "read", "input": {}})
    reasons = {"stop": "end_turn", "length": "max_tokens", "tool": "tool_use"}
    stop = {"stop_reason": reasons.get(finish, finish)}
    if finish == "refusal":
        stop["stop_details"] = {"type": "refusal", "category": "reasoning_extraction"}
    usage = {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "output_tokens": 7}
    about = {"id": "answer", "type": "message", "role": "assistant", "model": call.body["model"]}
    events = [{"type": "message_start", "message": about | {"content": [], "usage": usage}}]
    for index, block in enumerate(content):
        opened = block | {"text": ""} if "text" in block else block
        events.append({"type": "content_block_start", "index": index, "content_block": opened})
        if "text" in block:
            delta = {"type": "text_delta", "text": text}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}})
    return about | stop | {"content": content, "usage": usage}, [*events, {"type": "message_stop"}]


def responses(call, text, prompt, cached, finish):
    said = [{"type": "output_text", "text": text, "annotations": []}]
    if finish == "refusal":
        said = [{"type": "refusal", "refusal": "I can't help with that."}]
    output = [{"type": "message", "id": "said", "role": "assistant", "content": said}]
    if finish == "tool":
        output.append({"type": "function_call", "call_id": "x", "name": "read", "arguments": "{}"})
    usage = {"input_tokens": prompt, "output_tokens": 7, "total_tokens": prompt + 7}
    usage["input_tokens_details"] = {"cached_tokens": cached}
    status = "incomplete" if finish == "length" else "completed"
    about = {"id": "answer", "object": "response", "model": call.body["model"], "output": []}
    whole = about | {"status": status, "output": output, "usage": usage}
    return whole, [
        {"type": "response.created", "response": about | {"status": "in_progress"}},
        {"type": "response.output_text.delta", "output_index": 0, "delta": text},
        {"type": f"response.{status}", "response": whole},
    ]


def gemini(call, text, prompt, cached, finish):
    parts = [{"text": "Hm.", "thought": True}, {"text": text}]
    if finish == "tool":
        made = {"name": "read", "args": {}}
        parts.append({"functionCall": made, "thoughtSignature": rules.signature_of(made)})
    usage = {"promptTokenCount": prompt, "cachedContentTokenCount": cached}
    usage |= {"candidatesTokenCount": 5, "thoughtsTokenCount": 2, "totalTokenCount": prompt + 7}
    end = {"finishReason": {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(finish, "STOP")}

    def chunk(parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}

    if ":generateContent" in call.path:
        return as_json(chunk(parts, **end) | {"usageMetadata": usage})
    chunks = [chunk([]), chunk(parts[:1]), chunk(parts[1:], **end) | {"usageMetadata": usage}]
    if "alt=sse" in call.path:
        return Answer([*map(event, chunks)])
    first, *others = (json.dumps(each, indent=2).encode() for each in chunks)
    pieces = [b"[" + first, *(b"\n,\r\n" + each for each in others), b"\n]"]
    return Answer(pieces, headers={"content-type": "application/json"})


class Provider:
    """`on_step` and `on_summary` are functions of a Call; where they return None, all is usual."""

    def __init__(self, window=20_000, tls=None):
        self.window = window
        self.lists_window = True
        self.on_step = self.on_summary = self.on_other = lambda call: None
        self.calls, self.steps, self.summaries = [], [], []  # steps: those that were accepted
        self.refusals, self.overflows = [], []
        self._server = Server(("127.0.0.1", 0), Handler)
        self._server.provider = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._open, self._thread = True, threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def _serve(self):
        while self._open:
            self._server.handle_request()

    def __exit__(self, *_):
        if self._open:
            self._open = False
            socket.create_connection(self._server.server_address).close()  # wakes the thread
        self._thread.join()
        self._server.server_close()

    def overflow(self, call):
        if call.protocol == "gemini":
            too_many = f"exceeds the maximum number of tokens allowed ({self.window})."
            return failure(400, f"The input token count ({call.size}) {too_many}")
        return failure(400, f"prompt is too long: {call.size} tokens > {self.window} maximum")

    def answer(self, call):
        self.calls.append(call)
        if not call.protocol:
            listed = {"id": MODEL, "context_window": self.window if self.lists_window else None}
            usual = as_json({"data": [listed]} if call.path == "/v1/models" else {"ok": True})
            if "/models?pageSize=" in call.path:
                described = {"name": f"models/{MODEL}", "inputTokenLimit": listed["context_window"]}
                usual = as_json({"models": [described]})
            return self.on_other(call) or usual
        if call.is_summary:
            self.summaries.append(call)
        if scripted := (self.on_summary if call.is_summary else self.on_step)(call):
            return scripted
        if reason := rules.refusal(call.protocol, call.body, call.headers):
            self.refusals.append(reason)
            return failure(400, reason)
        if call.model in rules.WITHOUT_MINIMAL and '"minimal"' in call.text:
            self.refusals.append(reason := "Thinking level MINIMAL is not supported for this model")
            return failure(400, reason)
        if call.size > self.window:
            self.overflows.append(call)
            return self.overflow(call)
        if call.is_summary and rules.asks_for_reasoning(call.text):
            return completion(call, "", finish="refusal")
        if call.is_summary:
            return completion(call, SUMMARY)
        self.steps.append(call)
        return completion(call)


class Server(ThreadingHTTPServer):
    request_queue_size = 256


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except OSError:
            self.close_connection = True

    def serve(self):
        length = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.command, self.path, headers, self.rfile.read(length))
        if len(call.raw) < length:
            raise ConnectionError
        answer = self.server.provider.answer(call)
        try:
            self.send_response_only(answer.status)
            for name, value in {**answer.headers, "transfer-encoding": "chunked"}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "HEAD":
                return
            for chunk in answer.chunks:
                if chunk is None:
                    self.close_connection = True
                    return
                call.answered += chunk
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        except OSError:
            call.caller_left.set()
            raise

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = serve

    def log_message(self, *_):
        pass
