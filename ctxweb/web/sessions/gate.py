"""The gate dialog, and the workspace's template that it saves."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods
from pydantic import TypeAdapter, ValidationError

from ctxweb.core.gate import Gate, Row
from ctxweb.store import gates, sessions
from ctxweb.store.models import Session
from ctxweb.web.sessions import frame, gate_conflicts, gate_tree

SELECTIONS: TypeAdapter[dict[str, bool]] = TypeAdapter(gates.CheckedSelections)
WAYS = ("both", "mine", "theirs")  # out of a conflict


class GateField(forms.CharField):
    def clean(self, value: str | None) -> Gate:
        try:
            return Gate.of(SELECTIONS.validate_json(super().clean(value) or "{}"))
        except ValidationError:
            limit = _("A gate holds up to {names:,} names of {length:,} characters.")
            message = limit.format(names=gates.MOST_NAMES, length=gates.LONGEST_NAME)
            raise forms.ValidationError(message) from None


class GateForm(forms.Form):
    selections = GateField()
    base = GateField()  # the session's gate and the template, as the dialog last saw them
    template_base = GateField(required=False)
    forced = forms.BooleanField(required=False)
    reset = forms.BooleanField(required=False)
    # After a conflict: the way out that was chosen, and the saved gate that it showed.
    keep = forms.ChoiceField(choices=[(way, way) for way in WAYS], required=False)
    theirs = GateField(required=False)


@dataclass(frozen=True)
class Attempt:
    """A save of the user's ticks over a gate that somebody else may have changed."""

    rows: list[Row]
    before: Gate
    mine: Gate
    theirs: Gate
    sent: dict[str, Any]

    @property
    def conflicts(self) -> bool:
        seen = self.sent["theirs"] if self.sent["keep"] else self.before
        return self.sent["keep"] != "theirs" and self.theirs not in (seen, self.mine)

    @property
    def result(self) -> Gate:
        if self.sent["keep"] != "both":
            return self.theirs if self.sent["keep"] == "theirs" else self.mine
        return gate_conflicts.merge(self.rows, self.before, self.mine, self.theirs)

    def conflict(self, **repeated: bool) -> dict[str, Any]:
        shown = {"theirs": as_json(self.theirs), **repeated}
        return {
            "changes": gate_conflicts.changes(self.rows, self.before, self.theirs, self.mine),
            **{way: json.dumps(shown | {"keep": way}) for way in WAYS},
        }


def as_json(gate: Gate) -> str:
    return json.dumps(gate.selections)


def gate_of(session: Session) -> Gate:
    return Gate.of(gates.selections_of(session))


def listed(gate: Gate, rows: list[Row]) -> Gate:
    return Gate(gate.off & {key for row in rows for key in row.keys})


def with_ticks(gate: Gate, ticks: Gate, rows: list[Row]) -> Gate:
    """Names that the list cannot show, such as another agent's, stay as `gate` has them."""
    return Gate(gate.off - listed(gate, rows).off | listed(ticks, rows).off)


def default_of(session: Session, rows: list[Row]) -> dict[str, Any]:
    """The template, counted as the dialog counts: in rows, not in keys."""
    gate = Gate.of(gates.template_of(session.workspace).selections)
    unlisted = gate.off - listed(gate, rows).off
    return {"json": as_json(gate), "hidden": len(gate.hidden(rows)), "unlisted": len(unlisted)}


@require_http_methods(["GET", "POST"])
def inject(request: HttpRequest, public_id: str) -> HttpResponse:
    session = gates.with_catalog(frame.found(public_id))
    if request.method == "POST":
        return apply(request, session)
    rows = gates.rows_of(session)
    offering = gates.steps_offering(session.workspace, rows)
    context = {
        "session": session,
        "locked": gates.is_locked(session),
        "started": gates.has_started(session),
        "cached": gates.is_cached(session),
        "follows_parent": sessions.follows_parent(session),
        "selections": as_json(gate_of(session)),
        "groups": gate_tree.grouped(rows, gates.uses_in(session.workspace), offering),
        "steps": gates.steps_in(session.workspace),
        "default": default_of(session, rows),
    }
    return render(request, "sessions/gate.html", context)


def apply(request: HttpRequest, session: Session) -> HttpResponse:
    form = GateForm(request.POST)
    if not form.is_valid():
        return render(request, "sessions/gate_refusal.html", {"form": form}, status=422)
    sent = form.cleaned_data
    with gates.held(session) as session:
        rows = gates.rows_of(session)
        attempt = Attempt(rows, sent["base"], sent["selections"], gate_of(session), sent)
        if not attempt.conflicts:
            with suppress(gates.Locked):
                wanted = attempt.result.selections
                gates.save(session, wanted, session.gate_revision, sent["forced"])
                return frame.changed()
    locked = gates.is_locked(session) and not sent["forced"]
    context = {
        "session": session,
        "locked": locked,
        "conflict": attempt.conflicts and attempt.conflict(forced=sent["forced"] or locked),
    }
    status = 409 if attempt.conflicts else 423
    return render(request, "sessions/gate_refusal.html", context, status=status)


@require_http_methods(["GET", "POST"])
def default(request: HttpRequest, public_id: str) -> HttpResponse:
    """The dialog's line on the template. A post is Save as default or Reset."""
    session = frame.found(public_id)
    rows, form = gates.rows_of(session), GateForm(request.POST)
    outcome: dict[str, Any] = {}
    if request.method == "POST":
        outcome = (
            save_default(session, rows, form.cleaned_data) if form.is_valid() else {"form": form}
        )
    shown = default_of(session, rows)
    if "conflict" in outcome or "is_behind" in outcome:  # or the next save would undo theirs
        shown["json"] = as_json(form.cleaned_data["template_base"])
    context = {"session": session, "default": shown} | outcome
    status = 409 if "conflict" in outcome else 422 if "form" in outcome else 200
    return render(request, "sessions/gate_template.html", context, status=status)


def save_default(session: Session, rows: list[Row], sent: dict[str, Any]) -> dict[str, Any]:
    with gates.held_template(session.workspace) as template:
        theirs, is_reset = Gate.of(template.selections), sent["reset"]
        if is_reset:
            attempt = Attempt(rows, sent["template_base"], Gate(), theirs, sent)
        else:
            before, mine, seen = (
                with_ticks(theirs, sent[name], rows)
                for name in ("template_base", "selections", "theirs")
            )
            attempt = Attempt(rows, before, mine, theirs, sent | {"theirs": seen})
        if attempt.conflicts:
            return {"conflict": attempt.conflict(reset=is_reset)}
        result, saves = attempt.result, sent["keep"] != "theirs"
        with gates.held(session) as session:
            as_shown = not gates.has_started(session) and gate_of(session) == sent["base"]
            if saves:
                gates.save_template(template.name, result.selections, template.revision)
            if saves and as_shown and session.gate_revision and not is_reset:
                gates.save(session, result.selections, session.gate_revision, forced=False)
    session.refresh_from_db()
    outcome = {"saved": saves, "new_base": as_shown and as_json(gate_of(session))}
    if is_reset or result == attempt.mine:
        return outcome
    # The ticks follow what the other has changed, unless they are locked.
    if gates.is_locked(session) and not sent["forced"]:
        return outcome | {"is_behind": True}
    return outcome | {"ticks": as_json(with_ticks(sent["selections"], result, rows))}
