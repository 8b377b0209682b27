"""How each vendor says that a prompt is too long."""

from ctxweb.protocols.errors import Overflow

LIMIT = 20_000


def said(message, **fields):
    return {"error": {"message": message, **fields}}


# By vendor: the error for a prompt of n tokens, and what there is to learn from it.
SHAPES = {
    "anthropic": (
        lambda n: said(f"prompt is too long: {n} tokens > {LIMIT} maximum"),
        lambda n: Overflow(LIMIT, n),
    ),
    "older anthropic": (
        lambda n: said(f"input length and `max_tokens` exceed context limit: {n} + 900 > {LIMIT}"),
        lambda n: Overflow(LIMIT, n, counts_output=True),
    ),
    "openai": (
        lambda n: said(
            f"Input tokens exceed the configured limit of {LIMIT} tokens. "
            f"Your messages resulted in {n} tokens.",
            code="context_length_exceeded",
        ),
        lambda n: Overflow(LIMIT, n),
    ),
    "responses": (
        lambda n: said("Your input exceeds the context window.", code="context_length_exceeded"),
        lambda n: Overflow(),
    ),
    "deepseek": (
        lambda n: said(
            f"This model's maximum context length is {LIMIT} tokens. However, you requested "
            f"{n + 900} tokens ({n} in the messages, 900 in the completion)."
        ),
        lambda n: Overflow(LIMIT, n, counts_output=True),
    ),
    "openrouter": (
        lambda n: said(
            f"This endpoint's maximum context length is {LIMIT} tokens. However, you requested "
            f"about {n + 900} tokens ({n - 9} of text input, 9 of tool input, 900 in the output).",
            code=400,
        ),
        lambda n: Overflow(LIMIT, counts_output=True),
    ),
    "openrouter, quoting": (
        lambda n: said(
            "Provider returned error",
            metadata={"raw": f'{{"message": "prompt is too long: {n} tokens > {LIMIT} maximum"}}'},
        ),
        lambda n: Overflow(LIMIT, n),
    ),
    "vllm": (
        lambda n: {
            "object": "error",
            "message": f"This model's maximum context length is {LIMIT} tokens. However, you "
            f"requested 900 output tokens and your prompt contains at least {LIMIT - 899} tokens",
        },
        lambda n: Overflow(LIMIT, counts_output=True),
    ),
    "llama.cpp": (
        lambda n: said(
            "too large", type="exceed_context_size_error", n_prompt_tokens=n, n_ctx=LIMIT
        ),
        lambda n: Overflow(LIMIT, n),
    ),
    "gemini": (
        lambda n: [
            said(f"input token count ({n}) exceeds the maximum number of tokens allowed ({LIMIT}).")
        ],
        lambda n: Overflow(LIMIT, n),
    ),
}
