"""A provider on loopback that speaks each protocol and answers as a function says."""

import json
import threading
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import zstandard

from tests.support import rules


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes

    @cached_property
    def body(self):
        if self.headers.get("content-encoding") == "zstd":  # Codex's, on a login
            return json.loads(zstandard.ZstdDecompressor().decompressobj().decompress(self.raw))
        return json.loads(self.raw)

    @property
    def is_plain_http(self):
        return "upgrade" not in self.headers

    @property
    def messages(self):
        if "contents" in self.body:
            system = self.body.get("systemInstruction", {}) | {"role": "system"}
            contents = [system, *self.body["contents"]]
            return [{"role": each.get("role"), "content": each.get("parts")} for each in contents]
        system = [{"role": "system", "content": self.body.get("system")}]
        return system + (self.body.get("messages") or self.body.get("input") or [])

    def texts(self, *roles):
        contents = [
            item.get("content") or [] for item in self.messages if item.get("role") in roles
        ]
        blocks = [
            [{"text": content}] if isinstance(content, str) else content for content in contents
        ]
        return [block["text"] for content in blocks for block in content if "text" in block]

    @cached_property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def tokens(self):
        return len(self.text) // 4


@dataclass
class Reply:
    text: str = ""
    tool: str = ""
    arguments: dict | str = field(default_factory=dict)  # text, for a custom tool on Responses
    namespace: str = ""  # of the tool, on Responses
    status: int = 200


def chat(reply, model, tokens):
    message = {"role": "assistant", "content": reply.text, "reasoning_content": "Hm."}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": new_id("call"), "type": "function", "function": function}
        message["tool_calls"] = [call]
    head = {"id": new_id("chat"), "object": "chat.completion.chunk", "created": 1, "model": model}
    end = {"index": 0, "finish_reason": "tool_calls" if reply.tool else "stop"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9}
    events = [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | {"choices": [end | {"delta": {}}], "usage": usage},
    ]
    return head | {"choices": [end | {"message": message}], "usage": usage}, events


def messages(reply, model, tokens):
    if reply.tool:
        empty = {"type": "tool_use", "id": new_id("toolu"), "name": reply.tool, "input": {}}
        block = empty | {"input": reply.arguments}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        empty = {"type": "text", "text": ""}
        block = empty | {"text": reply.text}
        delta = {"type": "text_delta", "text": reply.text}
    usage = {"input_tokens": tokens, "output_tokens": 9}
    end = {"stop_reason": "tool_use" if reply.tool else "end_turn"}
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]
    return head | end | {"content": [block], "usage": usage}, events


def responses(reply, model, tokens):
    if reply.tool:
        item, deltas = {"id": new_id("fc"), "call_id": new_id("call"), **call_item(reply)}, []
    else:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
        where = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        deltas = [{"type": "response.output_text.delta", "delta": reply.text} | where]
    usage = {"input_tokens": tokens, "output_tokens": 9, "total_tokens": tokens + 9}
    head = {"id": new_id("resp"), "object": "response", "created_at": 1, "model": model}
    reasoning = {"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": "Hm"}
    output = [reasoning, item] if item["type"] == "function_call" else [item]
    events = [{"type": "response.created", "response": head}]
    for index, each in enumerate(output):
        where = {"output_index": index, "item": each}
        events += [{"type": "response.output_item.added"} | where, *deltas]
        events.append({"type": "response.output_item.done"} | where)
    whole = head | {"status": "completed", "output": output, "usage": usage}
    return whole, [*events, {"type": "response.completed", "response": whole}]


def gemini(reply, model, tokens):
    parts = [{"text": reply.text}] if reply.text else [{"text": "Hm.", "thought": True}]
    if reply.tool:
        call = {"name": reply.tool, "args": reply.arguments}
        parts.append({"functionCall": call, "thoughtSignature": rules.signature_of(call)})
    usage = {"promptTokenCount": tokens, "candidatesTokenCount": 9, "totalTokenCount": tokens + 9}
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    whole = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}
    return whole, [whole]


def call_item(reply):
    if reply.tool == "tool_search":
        return {"type": "tool_search_call", "execution": "client", "arguments": reply.arguments}
    name = {"name": reply.tool} | ({"namespace": reply.namespace} if reply.namespace else {})
    if isinstance(reply.arguments, str):
        return {"type": "custom_tool_call", "input": reply.arguments, **name}
    return {"type": "function_call", "arguments": json.dumps(reply.arguments), **name}


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


PROTOCOLS = {"completions": chat, "messages": messages, "responses": responses}
PROTOCOLS |= {"generateContent": gemini, "streamGenerateContent": gemini}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.calls.append(request := Request(self.path, headers, raw))
        return request

    def do_POST(self):
        request = self.read()
        model, _, method = self.path.split("?")[0].rsplit("/", 1)[-1].rpartition(":")
        protocol = PROTOCOLS.get(method)
        if protocol is None:
            return self.send(404, "application/json", "{}")
        reply = self.server.answer(request)
        if reply.status != 200:
            error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
            return self.send(reply.status, "application/json", json.dumps(error))
        whole, events = protocol(reply, model or request.body["model"], request.tokens)
        if not (request.body.get("stream") or method.startswith("stream")):
            return self.send(200, "application/json", json.dumps(whole))
        if protocol is chat:
            lines = [f"data: {data}\n\n" for data in [*map(json.dumps, events), "[DONE]"]]
        elif protocol is gemini:
            lines = [f"data: {json.dumps(event)}\r\n\r\n" for event in events]
        else:
            lines = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
        return self.send(200, "text/event-stream", "".join(lines))

    def do_GET(self):
        self.read()
        self.send(404, "application/json", "{}")

    def send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class TapHandler(Handler):
    def do_GET(self):
        request = self.read()
        self.server.bodies.add(request.raw)
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        url = self.server.target + self.path
        answer = httpx.request(self.command, url, headers=headers, content=request.raw, timeout=300)
        self.send(answer.status_code, answer.headers.get("content-type", ""), answer.text)

    do_POST = do_GET


class Server(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.calls = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Provider(Server):
    """`answer` turns each Request into a Reply."""

    def __init__(self, answer):
        self.answer = answer
        super().__init__(Handler)


class Tap(Server):
    """Stands in front of ctxweb, and keeps the bodies as the agents sent them."""

    def __init__(self, target):
        self.target, self.bodies = target, set()
        super().__init__(TapHandler)
