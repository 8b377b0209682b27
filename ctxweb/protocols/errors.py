"""What a provider's error means. Any protocol may carry any vendor's wording."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ctxweb.protocols.wire import as_text, at, number, storable

LIMIT, PROMPT = r"(?P<limit>\d[\d,]{1,12})", r"(?P<prompt>\d[\d,]{1,12})"
OVERFLOWS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"prompt is too long: {PROMPT} tokens > {LIMIT}",
        rf"exceed context limit: {PROMPT} \+ (?P<output>\d+) > {LIMIT}",
        rf"configured limit of {LIMIT} tokens(?:.{{0,40}}resulted in {PROMPT})?",
        rf"request \({PROMPT} tokens\) exceeds the available context size \({LIMIT}",
        rf"token count(?: \({PROMPT}\))? exceeds the maximum number of tokens allowed \(?{LIMIT}",
        rf"maximum context length is {LIMIT}",
        r"context_length_exceeded|exceed_context_size_error|prompt is too long",
        r"exceeds? (?:the )?(?:model's )?(?:available )?context (?:window|size|limit|length)",
        r"exceeds the maximum number of tokens allowed",
    )
]
# vLLM's "contains at least N" is only the limit minus the cap, so it is not among these.
PROMPT_SIZE = re.compile(r"resulted in (\d+)|\((\d+) in the messages|request has (\d+) input")
OUTPUT_COUNTS = re.compile(
    r"\b[1-9]\d* (?:in the completion|in the output|output tokens)|max_tokens"
)
SIGNATURE = re.compile(r"invalid .?signature.? in .?thinking|bound to a different conv", re.I)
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
    for key in keys:
        text = text.replace(key, "[key]") if len(key) >= SHORTEST_KEY else text
    return storable(" ".join(text[: 4 * LONGEST_MESSAGE].split()))[:LONGEST_MESSAGE]


def overflow_in(status: int, error: Any) -> Overflow | None:
    if not error or status == 429:  # a throttle may speak of tokens too
        return None
    detail, text = detail_of(error), wording_of(error)
    found = next(filter(None, (pattern.search(text) for pattern in OVERFLOWS)), None)
    if found is None:
        return None
    figures = {name: int(n.replace(",", "")) for name, n in found.groupdict().items() if n}
    if size := PROMPT_SIZE.search(text):
        figures.setdefault("prompt", int(next(filter(None, size.groups()))[:13]))
    return Overflow(
        number(at(detail, "n_ctx") or figures.get("limit")),
        number(at(detail, "n_prompt_tokens") or figures.get("prompt")),
        "output" in figures or bool(OUTPUT_COUNTS.search(text)),
    )


def refuses_signature(error: Any) -> bool:
    return bool(SIGNATURE.search(wording_of(error)))


def refuses_roles(error: Any) -> bool:
    """A local model's template did, which llama.cpp reports as a failure of its own."""
    return bool(ROLE_ORDER.search(wording_of(error)))
