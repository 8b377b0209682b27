"""One module an agent: its thread headers, its injected text and how it is connected."""

from ctxweb.agents.base import Agent, Headers

KNOWN: list[Agent] = []
UNKNOWN = Agent()


def recognise(headers: Headers, system_prompt: str) -> Agent:
    return next((agent for agent in KNOWN if agent.recognises(headers, system_prompt)), UNKNOWN)


def named(name: str) -> Agent:
    return next((agent for agent in KNOWN if agent.name == name), UNKNOWN)
