"""A request that ctxweb cannot read goes on as it came, unless a gate may hide something in it."""

import json
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from ctxweb.store import identity
from ctxweb.store.models import Session, Workspace
from tests.support.provider import as_json
from tests.support.servers import reason_in

OFF = {"tool:bash": False}


def spoiled(agent, how):
    body = agent.body()
    if how == "cut":
        return json.dumps(body).encode()[:-1]
    body["messages"][{"first": 1, "last": -1}[how]]["content"] = 5
    return body


@pytest.fixture
def lenient(provider):
    provider.on_step = lambda call: "x-odd" in call.headers and as_json({})


@pytest.mark.parametrize("how", ["first", "last", "cut"])
@pytest.mark.parametrize("session", ["s1", None])
def test_it_is_refused_only_under_a_gate(server, provider, lenient, session, how):
    agent = server.agent(session=session)
    agent.step()
    assert agent.post(spoiled(agent, how), x_odd="1").status_code == 200

    Session.objects.update(selections=OFF)
    calls, response = len(provider.calls), agent.post(spoiled(agent, how), x_odd="1")
    assert response.status_code == 400 and "gate" in reason_in(response, "chat")
    assert len(provider.calls) == calls


def test_a_template_gates_a_first_request_and_not_a_session_with_its_own_gate(server, lenient):
    running, new = server.agent(), server.agent(session="s2")
    running.step()
    Workspace.objects.create(name="default", selections=OFF)

    assert new.post(spoiled(new, "first"), x_odd="1").status_code == 400
    assert running.post(spoiled(running, "last"), x_odd="1").status_code == 200


def test_a_bug_in_ctxweb_opens_no_gate(server, provider, monkeypatch):
    Workspace.objects.create(name="default", selections=OFF)
    monkeypatch.setattr("ctxweb.proxy.view.render", lambda *_: 1 / 0)

    assert server.agent().post().status_code == 500 and provider.steps == []


@pytest.mark.parametrize(("selections", "status"), [({}, 200), (OFF, 503)])
def test_without_a_database_it_goes_by_whether_any_gate_was_in_use(
    server, lenient, monkeypatch, selections, status
):
    Workspace.objects.create(name="default", selections=selections)
    agent = server.agent()
    agent.step()
    monkeypatch.setattr(identity, "identify", Mock(side_effect=OperationalError("it is down")))

    assert agent.post(spoiled(agent, "last"), x_odd="1").status_code == status
