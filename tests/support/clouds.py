"""Stand-ins for the clouds. Each checks its envelope and hands the call inside to a provider.

They are written apart from the code under test, down to AWS's frames.
"""

import base64
import json
import re
import struct
import zlib
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from tests.support.agent import HTTP, Agent
from tests.support.provider import Answer, Provider, as_json

TOKEN = "ya29.made-up-0123456789"
BEARER, API_KEY = {"authorization": f"Bearer {TOKEN}"}, {"x-api-key": TOKEN}
VERSIONED = {"anthropic-version": "2023-06-01"}
PLACE = "/projects/harbour/locations/europe-west1"
MESSAGES = r"(?P<inner>/v1/messages(?:/count_tokens)?)(?:\?beta=true)?"
FRAMES = "application/vnd.amazon.eventstream"


@dataclass(frozen=True)
class Cloud:
    protocol: str
    model: str
    step: str  # the path of a streamed call, with {} for the model
    paths: str  # all that it takes
    headers: dict
    version: str = ""
    unknown: set = field(default_factory=lambda: {"anthropic_version"})


CLOUDS = {
    "foundry": Cloud(
        "messages",
        "claude-opus-5-6",
        "/anthropic/v1/messages",
        f"/anthropic{MESSAGES}",
        API_KEY | VERSIONED,
    ),
    "mantle": Cloud(
        "messages",
        "anthropic.claude-opus-5-6",
        "/anthropic/v1/messages",
        f"/anthropic{MESSAGES}",
        BEARER | VERSIONED,
    ),
    "anthropic-aws": Cloud(
        "messages",
        "claude-opus-5-6",
        "/v1/messages",
        MESSAGES,
        API_KEY | VERSIONED | {"anthropic-workspace-id": "wrkspc_harbour"},
    ),
    "vertex": Cloud(
        "messages",
        "claude-opus-5-6",
        f"/v1{PLACE}/publishers/anthropic/models/{{}}:streamRawPredict",
        rf"/v1{PLACE}/publishers/anthropic/models/(?P<model>[\w@-]+):(?P<how>r|streamR)awPredict",
        BEARER,
        "vertex-2023-10-16",
        {"model"},
    ),
    "bedrock": Cloud(
        "messages",
        "eu.anthropic.claude-opus-5-6",
        "/model/{}/invoke-with-response-stream",
        r"/model/(?P<model>[^/]+)/(?P<how>invoke|invoke-with-response-stream|count-tokens)",
        BEARER,
        "bedrock-2023-05-31",
        {"model", "stream"},
    ),
    "azure": Cloud(
        "responses",
        "gpt-5.5",
        "/openai/responses?api-version=2025-04-01-preview",
        r"/openai(?P<inner>/responses)\?api-version=2025-04-01-preview",
        BEARER,
    ),
    "bedrock-openai": Cloud(
        "responses",
        "openai.gpt-5.5",
        "/openai/v1/responses",
        r"/openai(?P<inner>/v1/responses)",
        BEARER,
    ),
    "vertex-gemini": Cloud(
        "gemini",
        "gemini-3-flash-preview",
        f"/v1beta1{PLACE}/publishers/google/models/{{}}:streamGenerateContent?alt=sse",
        rf"/v1beta1(?:{PLACE})?/publishers/google(?P<inner>/models/[\w.-]+:\w+(?:\?alt=sse)?)",
        BEARER,
    ),
}


def frame(payload, **headers):
    head = b""
    for name, value in (headers | {"content_type": "application/json"}).items():
        name = f":{name.replace('_', '-')}".encode()
        head += bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    whole = struct.pack("!II", 16 + len(head) + len(body), len(head))
    whole += struct.pack("!I", zlib.crc32(whole)) + head + body
    return whole + struct.pack("!I", zlib.crc32(whole))


def as_frames(events):
    for data in re.findall(rb"^data: (.*)$", events, re.MULTILINE):
        if error := json.loads(data).get("error"):
            kind = {"message_type": "exception", "exception_type": "validationException"}
            yield frame({"message": error["message"]}, **kind)
        else:
            payload = {"bytes": base64.b64encode(data).decode(), "p": "abcdefgh"}
            yield frame(payload, message_type="event", event_type="chunk")


class Wrong(Exception):
    pass


class StandIn(Provider):
    """`refusals` has what was wrong with an envelope, and `counted` the token counts' bodies."""

    def __init__(self, name, behind):
        super().__init__()
        self.name, self.cloud, self.behind = name, CLOUDS[name], behind
        self.deployments, self.counted = {}, []

    def answer(self, call):
        self.calls.append(call)
        if call.method != "POST":  # no model list, and no inference profiles
            return as_json({"message": "no such operation"}, 404)
        try:
            path, body = self.opened(call)
        except Wrong as wrong:
            self.refusals.append(f"{call.path}: {wrong}")
            return as_json({"message": str(wrong)}, 400)
        if "count" in path:
            self.counted.append(body)
            return as_json({"input_tokens": 1, "inputTokens": 1, "totalTokens": 1})
        served = self.deployments.get(body.get("model"))
        if served and self.name != "azure":  # which repeats the deployment's name in its answer
            body["model"] = served
        kept = {name: text for name, text in call.headers.items() if name != "content-length"}
        answer = HTTP.post(self.behind + path, json=body, headers=kept)
        headers = {"content-type": answer.headers["content-type"]}
        if served and self.name == "azure":
            headers["x-ms-served-model"] = served
        if self.name == "bedrock" and answer.is_error:
            return as_json({"message": answer.json()["error"]["message"]}, answer.status_code)
        if self.name == "bedrock" and body["stream"]:
            whole = b"".join(as_frames(answer.content))
            pieces = [whole[at : at + 200] for at in range(0, len(whole), 200)]
            return Answer(pieces, headers={"content-type": FRAMES})
        return Answer([answer.content], answer.status_code, headers)

    def opened(self, call):
        """The path and the body that the model's maker would take."""
        cloud, body = self.cloud, dict(call.body)
        if not (found := re.fullmatch(cloud.paths, call.path)):
            raise Wrong("no such path")
        if not cloud.headers.items() <= call.headers.items():
            raise Wrong("the key or a header is missing")
        if "inner" in found.groupdict():
            return found["inner"], self.checked(body)
        model, streams = unquote(found["model"]), "stream" in found["how"]
        if model == "count-tokens":
            return "count", body
        if found["how"] == "count-tokens":
            inside = base64.b64decode(body["input"]["invokeModel"]["body"])
            return "count", self.checked(json.loads(inside))
        if "stream" not in cloud.unknown and body.get("stream", False) != streams:
            raise Wrong("`stream` contradicts the method")
        return "/v1/messages", self.checked(body) | {"model": model, "stream": streams}

    def checked(self, body):
        if self.cloud.version and body.pop("anthropic_version", None) != self.cloud.version:
            raise Wrong("anthropic_version: Field required")
        if extra := self.cloud.unknown & body.keys():
            raise Wrong(f"{extra}: Extra inputs are not permitted")
        return body


class CloudAgent(Agent):
    def __init__(self, base_url, name, model=None):
        self.cloud = CLOUDS[name]
        super().__init__(base_url, self.cloud.protocol)
        self.headers = dict(self.cloud.headers)
        self.options["model"] = model or self.cloud.model

    def url(self, more=""):
        return self.base_url + self.cloud.step.format(quote(self.options["model"], safe=":@"))

    def body(self):
        body = {key: each for key, each in super().body().items() if key not in self.cloud.unknown}
        return body | ({"anthropic_version": self.cloud.version} if self.cloud.version else {})
