"""Template filters for figures, times and Markdown."""

import math
from datetime import datetime, timedelta

from django import template
from django.conf import settings
from django.contrib.humanize.templatetags import humanize
from django.utils import timezone
from django.utils.html import format_html
from django.utils.timesince import timesince
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ctxweb import agents
from ctxweb.core.counts import short
from ctxweb.store import gates
from ctxweb.store.models import Session
from ctxweb.web import markdown
from ctxweb.web.language import translated

MINUS = "−"
CAUSES = {
    "tier": gettext_lazy("a tier was reached"),
    "stock": gettext_lazy("the stock policy"),
    "growth": gettext_lazy("carrying the history had become dearer than folding it"),
    "idle": gettext_lazy("a pause let the provider's cache lapse"),
    "handover": gettext_lazy("the agent compacted by itself"),
    "manual": gettext_lazy("Compact now"),
    "overflow": gettext_lazy("the request did not fit"),
    "redo": gettext_lazy("redone"),
    "undo": gettext_lazy("brought back by Undo"),
}

register = template.Library()
register.filter("markdown", markdown.render)
register.filter("cause", lambda trigger: CAUSES[trigger])
register.filter("translated", translated)
# In threes in every language: Django's Chinese format does not group digits at all.
register.filter("intcomma", lambda number: humanize.intcomma(number, use_l10n=False))


@register.filter
def tokens(count: float) -> str:
    return MINUS * (count < 0) + short(round(abs(count)))


@register.filter
def money(dollars: float) -> str:
    if 0 < abs(dollars) < 0.005:
        return "≈ $0"
    return f"{MINUS * (dollars < 0)}${abs(dollars):,.2f}"


@register.filter
def small_money(dollars: float) -> str:
    """With two digits that count, for what a single step costs."""
    digits = max(2, 1 - math.floor(math.log10(dollars))) if dollars > 0 else 2
    return f"${dollars:,.{digits}f}"


@register.filter
def percent(share: float) -> str:
    """Whole, with halves rounded up as in the reminder."""
    return f"{int(share * 100 + 0.5)}%"


@register.filter
def ratio(share: float) -> str:
    """A share that the user set, with the digits that they gave it."""
    return f"{share * 100:g}%"


@register.filter
def duration(seconds: float) -> str:
    """Django's timesince starts at a minute, and most calls take less."""
    if seconds < 60:
        sentence = _("{seconds} s") if seconds >= 1 else _("{milliseconds:.0f} ms")
        return sentence.format(seconds=int(seconds), milliseconds=max(seconds, 0) * 1000)
    now = timezone.now()
    return timesince(now - timedelta(seconds=seconds), now, depth=1)


@register.filter
def ago(moment: datetime) -> str:
    recent = timezone.now() - moment < timedelta(minutes=1)
    return format_html(
        '<time datetime="{}" title="{}">{}</time>',
        moment.isoformat(timespec="seconds"),
        f"{moment:%Y-%m-%d %H:%M:%S} UTC",
        _("just now") if recent else _("{time} ago").format(time=timesince(moment, depth=1)),
    )


@register.filter
def title_of(session: Session) -> str:
    return session.title or (session.public_id if gates.has_started(session) else _("New session"))


@register.filter
def in_words(gate: gates.Status) -> str:
    injection = (
        _("{count} trimmed").format(count=gate.gated_count)
        if gate.gated_count
        else _("everything on")
    )
    return _("locked, {injection}").format(injection=injection) if gate.locked else injection


@register.filter
def agent_label(name: str) -> str:
    agent = agents.named(name)
    return _("Other") if agent is agents.UNKNOWN else agent.label


@register.filter
def folder(workspace: str) -> str:
    """The last part of a path, whichever system it comes from."""
    return workspace.replace("\\", "/").rstrip("/").rpartition("/")[2] or workspace


@register.simple_tag
def is_demo() -> bool:
    return settings.CTXWEB_DEMO
