"""The Inject dialog, a workspace's template, and New session."""

import json
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect
from pydantic import TypeAdapter, ValidationError

from ctxweb import agents
from ctxweb.core.gate import OWN_GROUPS, Channel, Row
from ctxweb.store import gates
from ctxweb.store.models import Session
from ctxweb.web.sessions import frame

SELECTIONS: TypeAdapter[dict[str, bool]] = TypeAdapter(gates.CheckedSelections)
TOO_MUCH = f"A gate holds up to {gates.MOST_NAMES:,} names of {gates.LONGEST_NAME:,} characters."


class SelectionsField(forms.CharField):
    def clean(self, value: str | None) -> dict[str, bool]:
        try:
            return SELECTIONS.validate_json(super().clean(value))
        except ValidationError:
            raise forms.ValidationError(TOO_MUCH) from None


class GateForm(forms.Form):
    selections = SelectionsField()
    base = SelectionsField()  # what was off when the dialog opened
    revision = forms.IntegerField()
    forced = forms.BooleanField(required=False)


class TemplateForm(forms.Form):
    selections = SelectionsField()
    template_revision = forms.IntegerField()


class NewSessionForm(forms.Form):
    workspace = forms.CharField(max_length=gates.LONGEST_NAME)
    agent = forms.ChoiceField(
        choices=[(agent.name, agent.label) for agent in (*agents.KNOWN, agents.UNKNOWN)]
    )


@dataclass(frozen=True)
class Group:
    name: str
    members: list[tuple[Row, int | None]]  # each with its uses, where they are counted

    @property
    def tokens(self) -> int:
        return sum(row.tokens for row, _ in self.members)

    @property
    def uses(self) -> int | None:
        counted = [uses for _, uses in self.members if uses is not None]
        return sum(counted) if counted else None

    @property
    def critical(self) -> bool:
        """Whether it holds a critical row, or is where one would appear later."""
        return self.name == OWN_GROUPS[Channel.TOOL] or any(row.critical for row, _ in self.members)


def is_needed(row: Row) -> bool:
    """Trim unused spares it. Recall is seldom used, but every checkpoint points to it."""
    return row.critical or row.locked or row.name.endswith(("recall_search", "recall_read"))


def grouped(rows: list[Row], uses: dict[str, int]) -> list[Group]:
    def place(row: Row) -> tuple[int, bool]:
        return list(Channel).index(row.channel), row.group != OWN_GROUPS[row.channel]

    groups: dict[str, Group] = {}
    for row in sorted(rows, key=place):
        used = None if row.channel is Channel.SECTION else uses.get(row.key, 0)
        groups.setdefault(row.group, Group(row.group, [])).members.append((row, used))
    return list(groups.values())


@require_http_methods(["GET", "POST"])
def inject(request: HttpRequest, public_id: str) -> HttpResponse:
    session = frame.found(public_id)
    if request.method == "POST":
        return apply(request, session)
    rows = gates.rows_of(session)
    context = {
        "session": session,
        "locked": gates.is_locked(session),
        "started": gates.has_started(session),
        "follows_parent": gates.follows_parent(session),
        "selections": json.dumps(gates.selections_of(session)),
        "groups": grouped(rows, gates.uses_in(session.workspace)),
        "needed": set(filter(is_needed, rows)),
        "steps": gates.steps_in(session.workspace),
        "template": gates.template_of(session.workspace),
    }
    return render(request, "sessions/gate.html", context)


def apply(request: HttpRequest, session: Session) -> HttpResponse:
    """Saves what the user changed on top of what is saved, if they have seen that revision."""
    form = GateForm(request.POST)
    if not form.is_valid():
        return render(request, "sessions/gate_refusal.html", {"form": form}, status=422)
    mine, base, revision, forced = (form.cleaned_data[name] for name in form.fields)
    switched_off, switched_on = mine.keys() - base.keys(), base.keys() - mine.keys()
    off = (gates.selections_of(session).keys() | switched_off) - switched_on
    try:
        gates.save(session, dict.fromkeys(sorted(off), False), revision, forced)
        return frame.changed()
    except (gates.Stale, gates.Locked):
        session.refresh_from_db()
    theirs, stale = gates.selections_of(session), session.gate_revision != revision
    locked = gates.is_locked(session) and not forced
    context = {
        "session": session,
        "stale": stale,
        "locked": locked,
        "switched_off": sorted(theirs.keys() - base.keys()),
        "switched_on": sorted(base.keys() - theirs.keys()),
        "retry": json.dumps({"revision": session.gate_revision, "forced": forced or locked}),
    }
    return render(request, "sessions/gate_refusal.html", context, status=409 if stale else 423)


@require_POST
def save_template(request: HttpRequest, public_id: str) -> HttpResponse:
    session, form = frame.found(public_id), TemplateForm(request.POST)
    outcome, status = "invalid", 422
    if form.is_valid():
        selections, revision = (form.cleaned_data[name] for name in form.fields)
        try:
            gates.save_template(session.workspace, selections, revision)
            outcome, status = "saved", 200
        except gates.Stale:
            outcome, status = "stale", 409
    template = gates.template_of(session.workspace)
    context = {"session": session, "template": template, "outcome": outcome, "form": form}
    return render(request, "sessions/gate_template.html", context, status=status)


@require_http_methods(["GET", "POST"])
def new_session(request: HttpRequest) -> HttpResponse:
    roots = Session.objects.filter(subagent=False)
    latest: dict[str, Any] = dict(
        roots.values("workspace", "agent").order_by("active_at").last() or {}
    )
    asked = {name: value for name, value in request.GET.dict().items() if value}
    form = NewSessionForm(request.POST or None, initial=latest | asked)
    if form.is_valid():
        session = gates.new_session(**form.cleaned_data)
        return HttpResponseClientRedirect(reverse("session", args=[session.public_id]))
    workspaces = roots.order_by("workspace").values_list("workspace", flat=True).distinct()
    context = {"form": form, "workspaces": workspaces}
    return render(request, "sessions/new.html", context, status=422 if form.errors else 200)
