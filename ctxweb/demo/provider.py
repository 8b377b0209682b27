"""A provider that answers from the script, keeps a prompt cache, and is overloaded once."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile
from typing import Any

from ctxweb import protocols
from ctxweb.checkpoint import laws
from ctxweb.core.usage import Usage
from ctxweb.demo import replies
from ctxweb.demo.stories import SCRIPT, Step, summary_of
from ctxweb.protocols.dialects import CACHED
from ctxweb.protocols.wire import Json

STEP_HEADER = "x-demo-step"
PRIMARY, FALLBACK = "deepseek-v4-flash", "claude-haiku-4-5"
CHARACTERS_A_TOKEN = 3.8
MARKED = f", {json.dumps(CACHED)[1:-1]}"  # a cache marker is no part of a prompt
SUMMARY_SECONDS = 0.7


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.cues: dict[str, Step] = {}  # by call id: what an agent is about to be told
        self.prompts: dict[str, list[str]] = {}  # by model: its last prompt, in pieces
        self.was_overloaded = False

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A caller that hangs up, as the gateway does when it stops, is no news."""

    def respond(self, path: str, cue: str, body: Json) -> tuple[int, Json]:
        protocol = protocols.for_path(path)
        if protocol is None or protocol.name not in replies.WRITERS:
            return 404, {"error": {"message": "The scripted provider has no such path."}}
        step = self.cues.pop(cue, None) or self.summary(body)
        if step is None:
            return 503, {"error": {"message": "Overloaded (a scripted failure)."}}
        return 200, replies.WRITERS[protocol.name](step, cue, self.usage(body, step))

    def summary(self, body: Json) -> Step | None:
        source = json.dumps(body)
        story = max(
            SCRIPT.stories, key=lambda each: sum(c.function in source for c in each.chapters)
        )
        if story is SCRIPT.stories[0] and not self.was_overloaded:
            self.was_overloaded = True
            return None
        time.sleep(SUMMARY_SECONDS)
        return Step(summary_of(story, source, notes=f"## {laws.NOTES}\\n(" in source))

    def usage(self, body: Json, step: Step) -> Usage:
        opening = [body.get(name) for name in ("tools", "system", "instructions")]
        items = [*opening, *(body.get("messages") or body["input"])]
        pieces = [json.dumps(item).replace(MARKED, "") for item in items]
        # Only steps are remembered, so that a summary does not push a conversation out.
        before = self.prompts.get(body["model"], [])
        if "tools" in body:
            self.prompts[body["model"]] = pieces
        same = takewhile(lambda pair: pair[0] == pair[1], zip(pieces, before, strict=False))
        return Usage(
            prompt=tokens_in(pieces),
            cache_read=tokens_in([piece for piece, _ in same]),
            output=tokens_in([step.said, json.dumps(step.arguments)]),
        )


def tokens_in(pieces: list[str]) -> int:
    return round(sum(map(len, pieces)) / CHARACTERS_A_TOKEN)


class Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_GET(self) -> None:
        models = sorted({PRIMARY, FALLBACK, *(story.model for story in SCRIPT.stories)})
        self.send_json(200, {"data": [{"id": model} for model in models]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_json(*self.server.respond(self.path, self.headers.get(STEP_HEADER, ""), body))

    def send_json(self, status: int, document: Json) -> None:
        content = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        pass
