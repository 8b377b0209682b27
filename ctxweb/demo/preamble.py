"""The system prompt and the tools of the demo's agents, about as large as real ones."""

from collections.abc import Iterator
from importlib.resources import files

import msgspec.yaml
from msgspec import Struct

from ctxweb.demo.stories import SCRIPT
from ctxweb.protocols.wire import Json


class Source(Struct, frozen=True):
    system: str
    skills: dict[str, str]
    tools: dict[str, list[str]]
    servers: dict[str, list[str]]
    actions: dict[str, list[str]]
    module: str


SOURCE = msgspec.yaml.decode((files("ctxweb.demo") / "preamble.yaml").read_bytes(), type=Source)


def tool(name: str, description: str, *parameters: str) -> Json:
    properties = {
        each: {"type": "string", "description": f"The {each.replace('_', ' ')} to use."}
        for each in parameters
    }
    schema = {"type": "object", "properties": properties, "required": [parameters[0]]}
    return {"name": name, "description": description, "parameters": schema}


def servers_tools() -> Iterator[Json]:
    for server, things in SOURCE.servers.items():
        for thing in things:
            for action, (about, *parameters) in SOURCE.actions.items():
                name = f"mcp__{server}__{action}_{thing}"
                yield tool(name, about.format(thing=thing), *parameters)


def guide() -> str:
    modules = (
        SOURCE.module.format(package=story.package, noun=noun, words=noun.replace("_", " "))
        for story in SCRIPT.stories
        for noun in story.nouns
    )
    return "\n".join(["# Guide to the repositories", *modules])


def skill_catalog() -> str:
    skills = "".join(
        f"<skill>\n<name>{name}</name>\n<description>{text}</description>\n</skill>\n"
        for name, text in SOURCE.skills.items()
    )
    return f"<available_skills>\n{skills}</available_skills>"


TOOLS = [*(tool(name, *about) for name, about in SOURCE.tools.items()), *servers_tools()]
SYSTEM = f"{SOURCE.system}\n{guide()}\n\n{skill_catalog()}"
