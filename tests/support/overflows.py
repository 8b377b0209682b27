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
    "vllm 0.16": (
        lambda n: said(
            f"You passed {LIMIT - 899} input tokens and requested 900 output tokens. However, the "
            f"model's context length is only {LIMIT} tokens, resulting in a maximum input length "
            f"of {LIMIT - 900} tokens. Please reduce the length of the input prompt.",
            type="BadRequestError",
        ),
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

# Plain messages, and what there is to learn from each.
WORDINGS = {
    "the prompt is longer than the context length currently available to the model": Overflow(),
    "input length (9533 tokens) exceeds the model's maximum context length (2048 tokens)": Overflow(
        2_048, 9_533
    ),
    "prompt too long; exceeded max context length by 12 tokens": Overflow(),
    "the input length exceeds the context length": Overflow(),
    "litellm.ContextWindowExceededError: Context Window exceeded for given call.": Overflow(),
    "ContextWindowExceededError: Model=m, Max Input Tokens=8000, Got=9000": Overflow(8_000, 9_000),
    "Requested token count exceeds the model's maximum context length of 8000 tokens": Overflow(
        8_000
    ),
    "Input length (9000) exceeds model's maximum context length (8000).": Overflow(8_000, 9_000),
    "Input length 9000 exceeds the maximum allowed input length of 8,000 tokens.": Overflow(
        8_000, 9_000
    ),
    "This model's maximum prompt length is 8000 but the request contains 9000 tokens": Overflow(
        8_000, 9_000
    ),
    "The input (9000 tokens) is longer than the model's context length (8000 tokens).": Overflow(
        8_000, 9_000
    ),
    "prompt token count of 9000 exceeds the limit of 8000": Overflow(8_000, 9_000),
    "Your request exceeded model token limit: 8000 (requested: 9000)": Overflow(8_000),
    "Prompt has 9000 tokens, but the configured context size is 8000 tokens": Overflow(
        8_000, 9_000
    ),
    "Prompt contains 9000 tokens, too large for model with 8000 maximum context length": Overflow(
        8_000, 9_000
    ),
    "Range of input length should be [1, 8000]": Overflow(8_000),
    "The number of tokens to keep is greater than the context length": Overflow(),
    "Context size has been exceeded.": Overflow(),
    "invalid params, context window exceeds limit": Overflow(),
    "Please reduce the length of the messages or completion.": Overflow(),
    "Input is too long for requested model.": Overflow(),
    "Prompt exceeds max length": Overflow(),
    "model_context_window_exceeded": Overflow(),
    "The input token count exceeds the maximum number of tokens allowed.": Overflow(),
    # Made up, for the general sign.
    "This conversation has 9,000 tokens and does not fit in the model.": Overflow(),
    "Sequence too large for the context window (8000)": Overflow(8_000),
    "`inputs` must be <= 8000 tokens. Given: 9000": Overflow(),
    "Your messages hold too many tokens; shorten them.": Overflow(),
}

# Limits on bytes and on counts, with their status.
BULK = [
    (413, said("Request exceeds the maximum size", type="request_too_large")),
    (413, "<html>Request Entity Too Large</html>"),
    (400, said("Request payload size exceeds the limit: 20971520 bytes.")),
    (400, said("Too much media: 0 document pages + 107 images > 100")),
    (400, said("too many images and documents: 120 + 0 > 100")),
    (400, said("Request contains 52 images, exceeding the maximum of 50 allowed per request")),
    (400, said("image dimensions exceed max allowed size for many-image requests: 2000 pixels")),
    (400, said("At most 4 image(s) may be provided in one request.")),
    (400, said("Invalid 'input': array too long.", code="array_above_max_length")),
]
