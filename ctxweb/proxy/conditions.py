"""The conditions under which the policy decides for a request."""

import re
from dataclasses import replace

from ctxweb.core.prices import Rates
from ctxweb.core.window import Source, Window
from ctxweb.policy.state import Conditions
from ctxweb.prompt import caching
from ctxweb.prompt.conversation import Conversation
from ctxweb.store.models import Session
from ctxweb.store.windows import Windows
from ctxweb.upstream import routes

AGENT_WINDOW = "x-ctxweb-agent-window"  # for an agent that has been set to another window
WHOLE_NUMBER = re.compile("[0-9]{1,10}")


def for_request(conversation: Conversation, known: Windows, session: Session | None) -> Conditions:
    name, model, settings = conversation.provider, conversation.model, known.settings
    provider, asked = settings.all_providers[name], caching.asked_in(conversation)
    same_model = session and (session.provider, session.model) == (name, model)
    served = session.largest_served if session and same_model else 0
    fields, model = conversation.request.fields, known.priced_as(name, model)
    return Conditions(
        settings,
        window=window_for(conversation, known, served),
        output_cap=conversation.protocol.output_cap(fields),
        rates=caching.rates(provider, model, asked) if settings.rich_indexing.by_price else Rates(),
        cache_seconds=caching.lifetime(provider, model, asked),
        session_id=session.public_id if session else "ID",
        subagent=bool(session and session.subagent),
        anonymous=conversation.caller.anonymous,
        has_model=routes.has_model(settings, name, conversation.origin.login),
        local=provider.local,
        provider_compacts=conversation.protocol.compacts_on_server(fields),
        foldable=conversation.agent.foldable,
    )


def window_for(conversation: Conversation, known: Windows, served: int = 0) -> Window | None:
    """No larger than the agent lets a conversation grow before it compacts by itself."""
    agent, origin, model = conversation.agent, conversation.origin, conversation.model
    window = known.find(origin.provider, model, origin.account, served)
    own = agent.own_window(model, origin.headers, window or Window(0, Source.AGENT))
    if WHOLE_NUMBER.fullmatch(stated := origin.headers.get(AGENT_WINDOW, "")):
        own = int(stated)
    output_cap = conversation.protocol.output_cap(conversation.request.fields)
    ceiling = own and agent.compacts_at(own, output_cap)
    if not window and origin.login and ceiling:  # no model list can be asked for
        window = Window(own, Source.AGENT)
    if window is None:
        return None
    window = window.within(own, max(ceiling, own // 2) if ceiling else 0)
    if 0 < (alone := agent.window_alone(model, origin.headers)) < own and not stated:
        return replace(window, ceiling_alone=agent.compacts_at(alone, output_cap))
    return window
