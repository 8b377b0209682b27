"""A scripted agent: it resends its whole history at every step, in any protocol."""

import copy
import json
import re
import secrets

import httpx

from tests.support import rules
from tests.support.provider import MODEL

PROTOCOLS = ("chat", "messages", "responses", "gemini")
PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
PATHS["gemini"] = f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse"
KEY = "sk-made-up-0123456789"
MARKER = {"cache_control": {"type": "ephemeral"}}
HTTP = httpx.Client(timeout=60, trust_env=False)


def source_file(number, characters=2_000):
    lines = (f"def parse_field_{number}_{n}(row): return the total of it\n" for n in range(10**6))
    text = ""
    while len(text) < characters:
        text += next(lines)
    return text


class Agent:
    """`history` holds {"user": text}, {"said", "calls", "signature"} and {"result", "id"} turns."""

    def __init__(self, base_url, protocol="chat", opening="Mend the invoice parser.", headers=None):
        self.base_url, self.protocol = base_url, protocol
        self.headers = {"authorization": f"Bearer {KEY}", **(headers or {})}
        self.system = "You are a careful coding agent."
        self.tools = ["read", "edit", "bash"]
        self.options = {"model": MODEL, "stream": True}
        self.history = [{"user": opening}]
        self._signature = None

    def fork(self, length=None, base_url=None):
        twin = copy.deepcopy(self)
        twin.history, twin.base_url = twin.history[:length], base_url or self.base_url
        return twin

    def body(self):
        body = WRITERS[self.protocol](self.system, self.tools, self.history) | self.options
        if self.protocol == "gemini":  # these two are in its path
            return {key: value for key, value in body.items() if key not in ("model", "stream")}
        return body

    def url(self, more=""):
        if self.protocol != "gemini":
            return self.base_url + PATHS[self.protocol] + more
        streams = self.options.get("stream")
        method = "streamGenerateContent?alt=sse" if streams else "generateContent"
        more = more.replace("?", "&") if streams else more
        return f"{self.base_url}/v1beta/models/{self.options['model']}:{method}{more}"

    def post(self, body=None, path="", **headers):
        content = body if isinstance(body, bytes) else json.dumps(body or self.body()).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"content-type": "application/json", **self.headers, **headers}
        return HTTP.post(self.url(path), content=content, headers=headers)

    def send(self):
        response = self.post()
        assert response.status_code == 200, response.text
        signed = re.search(r'"signature": "(\w+)"', response.text)
        self._signature = signed and signed[1]
        return response

    def add_step(self, result=None, tool="read", arguments=None):
        number, call_id = len(self.history), f"call_{secrets.token_hex(6)}"
        arguments = arguments or {"path": f"src/billing/module_{number}.py"}
        call = {"id": call_id, "name": tool, "arguments": arguments}
        self.history.append({"said": "", "calls": [call], "signature": self._signature})
        self.history.append({"result": result or source_file(number), "id": call_id})
        self._signature = None

    def step(self, result=None, tool="read", arguments=None):
        """Sends the history, then adds the model's call and its result."""
        response = self.send()
        self.add_step(result, tool, arguments)
        return response

    def reply(self, text):
        """Sends the history, ends the model's turn, and has the person type."""
        self.send()
        self.history.append({"said": "Done.", "calls": [], "signature": self._signature})
        self.history.append({"user": text})


def rewriting(agent, change):
    """Has the agent pass each body through `change`, which works in place."""
    plain = agent.body

    def body():
        change(made := plain())
        return made

    agent.body = body
    return agent


def schema(name):
    return {"name": name, "description": f"The {name} tool."}, {"type": "object"}


def as_chat(system, tools, history):
    messages = [{"role": "system", "content": system}]
    for turn in history:
        if "user" in turn:
            messages.append({"role": "user", "content": turn["user"]})
        elif "result" in turn:
            messages.append({"role": "tool", "tool_call_id": turn["id"], "content": turn["result"]})
        else:
            messages.append(
                {"role": "assistant", "content": turn["said"], "reasoning_content": "Hm."}
            )
            for call in turn["calls"]:
                function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
                made = {"id": call["id"], "type": "function", "function": function}
                messages[-1].setdefault("tool_calls", []).append(made)
    declared = [
        {"type": "function", "function": about | {"parameters": parameters}}
        for about, parameters in map(schema, tools)
    ]
    body = {"messages": messages, "thinking": {"type": "enabled"}}
    return body | ({"tools": declared} if tools else {})


def as_messages(system, tools, history):
    messages = []
    for turn in history:
        if "user" in turn:
            blocks = [{"type": "text", "text": turn["user"]}]
        elif "result" in turn:
            blocks = [{"type": "tool_result", "tool_use_id": turn["id"], "content": turn["result"]}]
        else:
            thinking = {"type": "thinking", "thinking": "Hm.", "signature": turn["signature"]}
            blocks = [thinking] if turn["signature"] else []
            blocks += [{"type": "text", "text": turn["said"]}] if turn["said"] else []
            blocks += [
                {"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]}
                for c in turn["calls"]
            ]
        role = "assistant" if "said" in turn else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += blocks
    messages[-1]["content"][-1] |= MARKER
    declared = [about | {"input_schema": parameters} for about, parameters in map(schema, tools)]
    body = {"system": [{"type": "text", "text": system, **MARKER}], "messages": messages}
    return body | {"max_tokens": 1_000} | ({"tools": declared} if tools else {})


def as_responses(system, tools, history):
    items = []
    for turn in history:
        if "user" in turn:
            items.append(
                {"role": "user", "content": [{"type": "input_text", "text": turn["user"]}]}
            )
        elif "result" in turn:
            items.append(
                {"type": "function_call_output", "call_id": turn["id"], "output": turn["result"]}
            )
        else:
            items.append({"type": "reasoning", "summary": [], "encrypted_content": "sealed"})
            if turn["said"]:
                said = [{"type": "output_text", "text": turn["said"]}]
                items.append({"type": "message", "role": "assistant", "content": said})
            for call in turn["calls"]:
                ids = {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"]}
                items.append(
                    ids | {"name": call["name"], "arguments": json.dumps(call["arguments"])}
                )
    declared = [
        {"type": "function", **about, "parameters": parameters}
        for about, parameters in map(schema, tools)
    ]
    return {"instructions": system, "input": items} | ({"tools": declared} if tools else {})


def as_gemini(system, tools, history):
    """Its calls have no ids."""
    contents, names = [], {}
    for turn in history:
        if "user" in turn:
            parts = [{"text": turn["user"]}]
        elif "result" in turn:
            response = {"name": names.get(turn["id"]), "response": {"output": turn["result"]}}
            parts = [{"functionResponse": response}]
        else:
            names |= {call["id"]: call["name"] for call in turn["calls"]}
            parts = [
                {"functionCall": {"name": call["name"], "args": call["arguments"]}}
                for call in turn["calls"]
            ]
            for first in parts[:1]:
                first["thoughtSignature"] = rules.signature_of(first["functionCall"])
            parts[:0] = [{"text": turn["said"]}] if turn["said"] else []
        role = "model" if "said" in turn else "user"
        if not contents or contents[-1]["role"] != role:
            contents.append({"role": role, "parts": []})
        contents[-1]["parts"] += parts
    declared = [about | {"parameters": parameters} for about, parameters in map(schema, tools)]
    body = {"systemInstruction": {"parts": [{"text": system}]}, "contents": contents}
    return body | ({"tools": [{"functionDeclarations": declared}]} if tools else {})


WRITERS = {"chat": as_chat, "messages": as_messages, "responses": as_responses, "gemini": as_gemini}
