"""Clouds and resellers add to a model's name."""

import re

# eu.anthropic.claude-haiku-4-5-20251001-v1:0, openai.gpt-5.5
ON_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|openai)\.(.+?)(?:-v\d+(?::\w+)*)?")


def plain(model: str) -> str:
    """As its maker spells it. Vertex puts a date after an @."""
    name = model.rpartition("/")[2].partition("@")[0]
    return found[1] if (found := ON_BEDROCK.fullmatch(name)) else name
