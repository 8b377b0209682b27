"""A checkpoint of a whole history, with room for all of it."""

import re

from msgspec.structs import replace

from ctxweb import agents
from ctxweb.checkpoint.compose import compose
from ctxweb.checkpoint.sources import Sources
from ctxweb.core.cut import Fold
from ctxweb.core.history import History
from ctxweb.core.messages import FAILED, Kind, Message, Part, Role
from tests.unit.policy.play import called, said, typed

FILE = re.compile(r"^### ([^\n]+?) \(((?:whole|in part)[^\n]*)\)\n(`{3,})\n(.*?)\n\3$", re.M | re.S)


def failed(tool, arguments, result):
    call, answer = called(tool, arguments, result)
    return [call, Message(Role.USER, (replace(answer.parts[0], name=FAILED),))]


def reminder(text):
    block = f"<system-reminder>\n{text}\n</system-reminder>"
    return Message(Role.USER, (Part(Kind.TYPED, block),))


def numbered(text, first=1):
    return "\n".join(f"{n}\t{line}" for n, line in enumerate(text.splitlines(), first))


def checkpoint(*messages, agent="claude", directory="/srv", room=200_000, **more):
    agent = agents.named(agent)
    whole = [agent.sorted(each) for each in (typed("Mend the tolls."), *messages, said("Yes."))]
    history, cut = History.of(whole), len(whole) - 1
    sources = Sources("s", whole, history, room, toolkit=agent.toolkit, directory=directory, **more)
    return compose(sources, Fold(cut, cut), "gentle", "", 0, room).text


def files_in(text):
    """The facts and the text of each file that is shown."""
    return {path: (facts, shown) for path, facts, _, shown in FILE.findall(text)}
