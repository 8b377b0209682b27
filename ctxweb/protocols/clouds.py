"""Messages inside the envelopes of Vertex and Bedrock: the model in the path, and a version field.

The other clouds take the protocols as they are.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from urllib.parse import quote, unquote

from ctxweb.protocols.base import Fields, Question
from ctxweb.protocols.messages import Messages
from ctxweb.protocols.wire import Json, Unreadable, at, decode, encode

VERTEX = "https://aiplatform.googleapis.com"
LOCATED = re.compile(rf"{re.escape(VERTEX)}(?=/v\w+/projects/[^/?]+/locations/([a-z0-9-]+)/)")
MULTI_REGIONS = ("us", "eu")


def at_its_region(url: str) -> str:
    """Vertex has a host for each location, and an agent may use several under one base URL."""
    if not (found := LOCATED.match(url)) or (place := found[1]) == "global":
        return url
    host = f"aiplatform.{place}.rep" if place in MULTI_REGIONS else f"{place}-aiplatform"
    return f"https://{host}.googleapis.com{url[found.end() :]}"


def signed(variable: str) -> str:
    return (
        "a request that is signed with AWS credentials (SigV4) cannot be rewritten or relayed. "
        f"Use a Bedrock API key instead, or one for Claude Platform on AWS: set {variable}"
    )


class Enveloped(Messages):
    paths: tuple[str, ...]  # type: ignore[assignment]
    address: re.Pattern[str]  # the end of a path, with the model
    streamed: str  # the same, for a call of ctxweb's own
    own_fields: Json  # None for a field of Messages that is refused

    def serves(self, path: str) -> bool:
        return path.endswith(self.paths) and bool(self.address.search(path))

    def model(self, fields: Fields, path: str) -> str:
        found = self.address.search(path.rstrip("/"))
        return super().model(fields, path) or (unquote(found["model"]) if found else "")

    def prefix_of(self, path: str) -> str:
        return self.address.sub("", path)

    def call_url(self, base_url: str, model: str) -> str:
        return base_url + self.streamed.format(quote(model, safe=":@"))

    def url_for_model(self, url: str, model: str) -> str:
        path, mark, query = url.partition("?")
        return self.call_url(self.prefix_of(path.rstrip("/")), model) + mark + query

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def ask(self, question: Question) -> Json:
        return self.enveloped(super().ask(question))

    def ask_after_head(self, body: Json, head: int, instruction: str, max_tokens: int) -> Json:
        return self.enveloped(super().ask_after_head(body, head, instruction, max_tokens))

    def enveloped(self, body: Json) -> Json:
        return {name: each for name, each in (body | self.own_fields).items() if each is not None}


class Vertex(Enveloped):
    name = "vertex"
    paths = (":rawPredict", ":streamRawPredict")
    address = re.compile(r"/publishers/anthropic/models/(?P<model>[^/:]+):\w+$")
    streamed = "/publishers/anthropic/models/{}:streamRawPredict"
    own_fields = {"model": None, "stream": True, "anthropic_version": "vertex-2023-10-16"}

    def counts_tokens(self, path: str) -> bool:
        return path.endswith("/count-tokens:rawPredict")


class Bedrock(Enveloped):
    name = "bedrock"
    paths = ("/invoke", "/invoke-with-response-stream", "/count-tokens")
    # An ARN holds a slash. Another maker's model, such as amazon.nova-pro, has another body.
    address = re.compile(
        r"/model/(?P<model>(?:arn:[^/]{1,200}/)?(?:[^/]{0,200}claude[^/]{0,200}|[^/.]+))/[a-z-]+$"
    )
    streamed = "/model/{}/invoke-with-response-stream"
    own_fields = {"model": None, "stream": None, "anthropic_version": "bedrock-2023-05-31"}

    def counts_tokens(self, path: str) -> bool:
        return path.endswith("/count-tokens")

    def turns_away(self, path: str, headers: Mapping[str, str]) -> str:
        is_signed = headers.get("authorization", "").startswith("AWS4-")
        return signed("AWS_BEARER_TOKEN_BEDROCK") if is_signed else ""

    def unpacked(self, body: bytes, path: str) -> bytes:
        if not self.counts_tokens(path):
            return body
        try:
            return b64decode(at(decode(body), "input", "invokeModel", "body"), validate=True)
        except (TypeError, ValueError):
            raise Unreadable("it holds no `invokeModel` body") from None

    def packed(self, body: bytes, path: str) -> bytes:
        if not self.counts_tokens(path):
            return body
        return encode({"input": {"invokeModel": {"body": b64encode(body).decode()}}})

    def error(self, status: int, message: str) -> Json:
        return super().error(status, message) | {"message": message}
