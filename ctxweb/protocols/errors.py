"""What a provider's error means. Any protocol may carry any vendor's wording."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ctxweb.core import secrets
from ctxweb.protocols.wire import as_text, at, number, objects_in, storable

LIMIT, PROMPT = r"(?P<limit>\d[\d,]{1,12})", r"(?P<prompt>\d[\d,]{1,12})"
EXCEEDS = r"(?:exceeds?|(?:longer|greater) than) (?:the )?(?:model'?s )?(?:available |maximum )?"
# Wordings that state figures, and then the tersest. Each line names one vendor that uses it.
OVERFLOWS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"prompt is too long: {PROMPT} tokens > {LIMIT}",  # Anthropic
        rf"exceed context limit: {PROMPT} \+ (?P<output>\d+) > {LIMIT}",  # older Claude models
        rf"configured limit of {LIMIT} tokens(?:.{{0,40}}resulted in {PROMPT})?",  # OpenAI
        # llama.cpp, Ollama, Together
        rf"\({PROMPT}(?: tokens)?\) (?:is )?{EXCEEDS}context (?:size|length) \({LIMIT}",
        rf"token count(?: \({PROMPT}\))? exceeds the maximum number of tokens allowed \(?{LIMIT}",
        rf"maximum context length (?:is|of) {LIMIT}",  # DeepSeek, OpenRouter, vLLM, SGLang
        rf"(?:length {PROMPT} )?{EXCEEDS}allowed input length of {LIMIT}",  # OpenRouter
        rf"Max Input Tokens={LIMIT}, Got={PROMPT}",  # LiteLLM
        rf"maximum prompt length is {LIMIT}(?: but the request contains {PROMPT})?",  # xAI
        rf"prompt token count of {PROMPT} exceeds the limit of {LIMIT}",  # Copilot
        rf"exceeded model token limit:? {LIMIT}",  # Kimi
        rf"(?:contains {PROMPT} tokens.{{0,40}})?too large for model with {LIMIT} max",  # Mistral
        rf"prompt has {PROMPT} tokens?, but the configured context size is {LIMIT}",  # DS4
        rf"range of input length should be \[1, ?{LIMIT}",  # DashScope
        r"(?:prompt|input) (?:is )?too long|prompt exceeds max length",  # Ollama, Bedrock, z.ai
        r"reduce the length of the messages",  # Groq
    )
]
# No list of wordings is complete. The general sign is that an error speaks of the context's size or
# of the prompt's tokens, and of too much, and not of a limit on time or money.
CONTEXT = re.compile(r"context.?(?:window|size|length|limit)", re.I)
INPUT = re.compile(r"\b(?:prompt|inputs?|messages|conversation|history|context)\b(?!\[|\.\d)", re.I)
TOKENS = re.compile(
    r"\d[\d,]{2,12}k?[ -](?:\w+ )?token|\btokens?\W{1,3}\d{3}"
    r"|\btoken (?:count|limit)|(?:many|of) tokens",
    re.I,
)
TOO_MUCH = re.compile(
    r"exceed|too (?:long|large|big|many)|(?:longer|larger|greater|more) than|overflow"
    r"|reduce|shorten|not fit|over the|is only \d|must be <",
    re.I,
)
ANOTHER_LIMIT = re.compile(
    r"quota|credit|billing|budget|balance|per.(?:sec|min|hour|day|month)|daily|\b[io]?tp[md]\b",
    re.I,
)
STATED_WINDOW = re.compile(rf"{CONTEXT.pattern}(?:\W|is|of|only){{1,12}}{LIMIT}", re.IGNORECASE)
# Limits on a request's bytes, or on how many images, pages or messages it holds.
THINGS = r"(?:images?|image\(s\)|media|documents|(?:pdf )?pages|messages|(?:input )?items)"
TOO_BULKY = re.compile(
    r"request_too_large|(?:entity|payload|request body|request) (?:is )?too large"
    r"|request (?:payload |body )?(?:size )?exceeds the (?:maximum (?:allowed )?size|limit)"
    rf"|too (?:many|much) {THINGS}|for many-image requests|array_above_max_length"
    rf"|(?:at most|maximum of|more than|up to) [\d,]+ {THINGS}|maximum number of {THINGS}"
    rf"|\d {THINGS}, exceeding the maximum",
    re.IGNORECASE,
)
THROTTLE = re.compile(r"throttl|rate.?limit|too many requests", re.IGNORECASE)
# vLLM's "contains at least N" and "You passed N" are only the limit minus the cap, so not these.
PROMPT_SIZE = re.compile(r"resulted in (\d+)|\((\d+) in the messages|request has (\d+) input")
OUTPUT_COUNTS = re.compile(
    r"\b[1-9]\d* (?:in the completion|in the output|output tokens)|max_tokens"
)
SIGNATURE = re.compile(r"invalid .?signature.? in .?thinking|bound to a different conv", re.I)
EFFORT = re.compile(r"thinking|reasoning|effort", re.I)
ROLE_ORDER = re.compile(r"roles? must alternate|unexpected role|after role|jinja|template", re.I)
LONGEST_MESSAGE = 300
OWN_WORDS = 1_000  # characters; what an error says after them is likely a quotation
SHORTEST_KEY = 4


@dataclass(frozen=True)
class Overflow:
    limit: int = 0  # 0 where the provider does not say
    prompt: int = 0
    counts_output: bool = False

    def leaves_no_room(self, output_cap: int) -> bool:
        """The output cap alone is too much, so no history is short enough."""
        return self.counts_output and output_cap >= self.limit > 0


def detail_of(error: Any) -> Any:
    first = error[0] if isinstance(error, list) and error else error  # Gemini sends a list
    return at(first, "error") or first


def wording_of(error: Any) -> str:
    """Without the request that a validation error quotes, which may be about overflows itself."""
    detail = detail_of(error)
    fields = [at(detail, name) for name in ("message", "detail", "code", "type")]
    texts = [detail, *fields, at(detail, "metadata", "raw")]  # OpenRouter wraps its upstream's
    return " ".join(text[:OWN_WORDS] for text in texts if isinstance(text, str))


def message_of(error: Any, keys: Iterable[str]) -> str:
    """On one line, and without the keys, which providers quote when they refuse one."""
    detail = detail_of(error)
    text = as_text(at(detail, "message") or detail)
    for key in sorted(keys, key=len, reverse=True):  # one may be a part of another
        text = text.replace(key, "[key]") if len(key) >= SHORTEST_KEY else text
    text = secrets.mask(text)  # some quote the prompt
    return storable(" ".join(text[: 4 * LONGEST_MESSAGE].split()))[:LONGEST_MESSAGE]


def overflow_in(status: int, error: Any) -> Overflow | None:
    detail, text = detail_of(error), wording_of(error)
    if not error or status == 429 or THROTTLE.search(text):  # a throttle may speak of tokens too
        return None
    found = next(filter(None, (pattern.search(text) for pattern in OVERFLOWS)), None)
    if not (found or shows_overflow(status, text)):
        return None
    stated = found.groupdict() if (found := found or STATED_WINDOW.search(text)) else {}
    figures = {name: int(n.replace(",", "")) for name, n in stated.items() if n}
    if size := PROMPT_SIZE.search(text):
        figures.setdefault("prompt", int(next(filter(None, size.groups()))[:13]))
    return Overflow(
        number(at(detail, "n_ctx") or figures.get("limit")),
        number(at(detail, "n_prompt_tokens") or figures.get("prompt")),
        "output" in figures or bool(OUTPUT_COUNTS.search(text)),
    )


def shows_overflow(status: int, text: str) -> bool:
    if status in (401, 402, 403) or ANOTHER_LIMIT.search(text):
        return False
    of_the_window = CONTEXT.search(text) or (INPUT.search(text) and TOKENS.search(text))
    return bool(of_the_window and TOO_MUCH.search(text))


def retry_delay(error: Any) -> str:
    """Google states its wait in the body, in seconds."""
    delays = (at(each, "retryDelay") for each in objects_in(at(detail_of(error), "details")))
    return next((delay.removesuffix("s") for delay in delays if isinstance(delay, str)), "")


def too_bulky(status: int, error: Any) -> bool:
    """Too many bytes, images or messages: a shorter prompt mends it, whatever the window."""
    named = status in (200, 400, 422) and TOO_BULKY.search(wording_of(error))
    return bool(error) and (status == 413 or bool(named))


def refuses_signature(error: Any) -> bool:
    return bool(SIGNATURE.search(wording_of(error)))


def refuses_form(status: int, error: Any) -> bool:
    """The provider is up and knows the caller, but will not take this very request."""
    if not error or THROTTLE.search(wording_of(error)):
        return False
    in_stream = status == 200 and "invalid_request" in wording_of(error)
    return status in (400, 422) or in_stream or (status == 500 and refuses_roles(error))


def refuses_effort(error: Any) -> bool:
    return bool(EFFORT.search(wording_of(error)))


def refuses_roles(error: Any) -> bool:
    """A local model's template did, which llama.cpp reports as a failure of its own."""
    return bool(ROLE_ORDER.search(wording_of(error)))
