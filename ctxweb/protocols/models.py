"""What a model's name tells of its thinking. A proxy's alias tells nothing."""

import re

# claude-opus-5-5, anthropic/claude-opus-5.5, claude-3-7-sonnet; a date is no minor version.
CLAUDE = re.compile(r"claude-(?:([a-z]+)-)?(\d)(?:[-.](\d)(?!\d))?")
FLAGSHIPS = ("fable", "mythos")
REASONS_UNASKED = re.compile(
    r"gpt-(?:[5-9]|oss)|(?:^|/)o\d|deepseek-(?:v[4-9]|r)|gemini-(?:2\.5|[3-9])|qwen-?3|glm-?[4-9]"
    r"|grok-[4-9]|kimi-k|minimax-m|thinking"
)


def claude_version(model: str) -> tuple[int, int] | None:
    found = CLAUDE.search(model.lower())
    return (int(found[2]), int(found[3] or 0)) if found else None


def is_flagship(model: str) -> bool:
    return any(f"claude-{family}" in model.lower() for family in FLAGSHIPS)


def may_bind_thinking(model: str) -> bool:
    """Whether a thinking block may be refused once what precedes it has changed."""
    version = claude_version(model)
    return version is None or version >= ((5, 1) if is_flagship(model) else (5, 5))


def always_thinks(model: str) -> bool:
    """A Claude model that may refuse to have its thinking disabled."""
    return is_flagship(model) or (claude_version(model) or (0, 0)) >= (5, 5)


def reasons_unasked(model: str) -> bool:
    """Its output cap must then leave room for the reasoning, though the request names none."""
    if version := claude_version(model):
        return version >= (5, 0)
    return bool(REASONS_UNASKED.search(model.lower()))
