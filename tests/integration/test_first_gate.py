"""Which gate a conversation starts with, when it locks, and what counts as a use."""

import pytest

from ctxweb.store import gates
from ctxweb.store.models import Session
from tests.support.climbing import climb
from tests.support.provider import failure

OFF = {name: {f"tool:{name}": False} for name in ("read", "edit", "bash")}


@pytest.fixture
def conversation(server, provider):
    """Starts one more conversation of one launch, as /clear does, and gives the tools it lacks."""

    def start(thread):
        headers = {"x-claude-code-session-id": thread, "x-ctxweb-workspace": "/shop"}
        server.agent(session="run-1", headers=headers, opening=f"Task {thread}.").step()
        sent = {tool["function"]["name"] for tool in provider.steps[-1].body["tools"]}
        return OFF.keys() - sent

    return start


def test_after_clear_the_latest_choice_holds(conversation):
    def force(thread, off):
        session = Session.objects.get(thread=thread)
        gates.save(session, off, session.gate_revision, forced=True)

    gates.save_template("/shop", OFF["read"], 0)
    assert conversation("a") == conversation("b") == {"read"}
    force("b", OFF["edit"])
    assert conversation("c") == {"edit"}
    gates.save_template("/shop", OFF["bash"], 1)
    assert conversation("d") == conversation("e") == {"bash"}
    gates.save_template("/shop", {}, 2)
    assert conversation("f") == set()


def test_a_first_request_that_is_refused_locks_nothing(server, provider):
    def locked():
        return server.get("/api/context-trim/status", sessionId="s1").json()["locked"]

    agent = server.agent()
    provider.on_step = lambda call: failure(401, "No such key.")
    assert [agent.post().status_code for _ in range(2)] == [401, 401]
    assert not locked()

    gates.save(Session.objects.get(), OFF["edit"], 0, forced=False)
    provider.on_step = lambda call: None
    agent.step()
    assert "The edit tool." not in provider.steps[-1].text
    assert locked()
    provider.on_step = lambda call: failure(401, "No such key.")
    agent.post()
    assert locked()


def test_a_skill_that_the_person_calls_up_is_counted_once(server):
    agent = server.agent(opening="/deploy to staging")
    agent.system += "\n\n### Available skills\n- deploy: Ships it.\n- slides: Makes slides.\n"
    climb(server, agent, 2)
    assert gates.uses_in("default") == {"skill:deploy": 1, "tool:read": 1}
