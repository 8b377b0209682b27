"""The conditions under which the policy decides for a request."""

from ctxweb.core.prices import Rates
from ctxweb.policy.state import Conditions
from ctxweb.prompt import caching
from ctxweb.prompt.conversation import Conversation
from ctxweb.store.models import Session
from ctxweb.store.windows import Windows


def for_request(conversation: Conversation, known: Windows, session: Session | None) -> Conditions:
    name, model, settings = conversation.provider, conversation.model, known.settings
    provider, asked = settings.all_providers[name], caching.asked_in(conversation)
    same_model = session and (session.provider, session.model) == (name, model)
    served = session.largest_served if session and same_model else 0
    return Conditions(
        settings,
        window=known.find(name, model, conversation.origin.account, served),
        output_cap=conversation.protocol.output_cap(conversation.request.fields),
        rates=caching.rates(provider, model, asked) if settings.rich_indexing.by_price else Rates(),
        cache_seconds=caching.lifetime(provider, model, asked),
        session_id=session.public_id if session else "ID",
        subagent=bool(session and session.subagent),
        anonymous=conversation.caller.anonymous,
        foldable=conversation.agent.foldable,
    )


def for_session(session: Session, known: Windows) -> Conditions:
    """Between its requests."""
    return Conditions(
        known.settings,
        window=known.of(session),
        output_cap=session.output_cap,
        cache_seconds=session.cache_seconds,
        session_id=session.public_id,
        subagent=session.subagent,
    )
