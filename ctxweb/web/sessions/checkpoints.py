"""The Checkpoints tab: read one, redo it, undo it, take it along; and the pinned notes."""

import re
from contextlib import suppress
from typing import get_args

from django import forms
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from ctxweb.checkpoint import frame as parts
from ctxweb.checkpoint.frame import body_of
from ctxweb.core.config import LawName
from ctxweb.core.errors import Refused
from ctxweb.store import compactions
from ctxweb.store.models import Compaction, Edit, Session
from ctxweb.web.language import translated
from ctxweb.web.sessions import frame

PAGE_SIZE = 10
LAWS = {
    "gentle": gettext_lazy("Keeps detail close to verbatim."),
    "standard": gettext_lazy("Terse, with nothing essential lost."),
    "consolidating": gettext_lazy("Merges what repeats; keeps each distinct fact."),
    "maximum": gettext_lazy("Drops what is superseded; keeps what is still true."),
}
APPENDICES = {
    parts.STEPS: gettext_lazy("a line for each step that no summary covers"),
    parts.INSTRUCTIONS: gettext_lazy("instruction files that have changed"),
    parts.NOTES: gettext_lazy("the notes that you have pinned"),
    parts.WORDS: gettext_lazy("what you typed, word for word"),
    parts.PLAN: gettext_lazy("the latest todo list and approved plan"),
    parts.SKILLS: gettext_lazy("the skills that the model has loaded"),
    parts.FILES: gettext_lazy("the last known text of the files in hand"),
    parts.INDEX: gettext_lazy("paths, names and commands from the originals"),
}


class Text(forms.CharField):
    def __init__(self, required: bool) -> None:
        super().__init__(required=required, max_length=4_000, strip=False)

    def to_python(self, value: str | None) -> str | None:
        """Without blank lines around it, but with its first line's indent."""
        text = (value or "").replace("\r\n", "\n").rstrip()
        return super().to_python(re.sub(r"\A\s*\n", "", text))


class RedoForm(forms.Form):
    law = forms.ChoiceField(choices=[(law, law) for law in get_args(LawName)])
    guidance = Text(required=False)


class UndoForm(forms.Form):
    checkpoint = forms.IntegerField(min_value=1, max_value=2**63 - 1, required=False)


class NoteForm(forms.Form):
    text = Text(required=True)


def checkpoints_of(session: Session) -> QuerySet[Compaction]:
    """Oldest first and without their text. A fork has those of the history that it shares too."""
    inherited = Edit.objects.filter(session=session).exclude(compaction=None).values("compaction")
    own = session.compactions.filter(state__in=Compaction.COMMITTED).values("pk")
    being_redone = session.compactions.filter(state__in=Compaction.UNDER_WAY).values("replaces")
    every = (
        Q(pk__in=own)
        | Q(pk__in=being_redone)
        | Q(pk__in=inherited)
        | Q(pk=session.checkpoint_id or 0)
    )
    accepted = Compaction.objects.filter(every).exclude(state=Compaction.State.FAILED)
    return accepted.defer("text", "summary").order_by("pk")


def changeable_id(session: Session) -> int | None:
    with suppress(Refused):
        return compactions.changeable(session).pk
    return None


def parts_of(checkpoint: Compaction) -> dict[str, object]:
    """ctxweb's own parts are many screens long, so the page folds them."""
    sizes = dict(checkpoint.part_tokens) or dict.fromkeys([parts.WORDS, parts.INDEX])
    rest, appendices = "\n" + body_of(checkpoint.text), []
    for title in (title for title in reversed(sizes) if title in APPENDICES):
        # A file or a message may hold such a heading too. The index never does.
        split = rest.rpartition if title == parts.INDEX else rest.partition
        before, found, text = split(f"\n## {title}\n")
        if found:
            rest = before
            appendices.append((title, APPENDICES[title], sizes[title], text))
    return {"summary": rest, "appendices": appendices[::-1]}


@require_safe
def show(request: HttpRequest, public_id: str, pk: int | None = None) -> HttpResponse:
    session = frame.found(public_id)
    checkpoints = checkpoints_of(session)
    ids = list(checkpoints.values_list("pk", flat=True))
    whole, reading = checkpoints.defer(None), request.GET.get("reading")
    if reading:  # a refresh
        pk = int(reading) if reading.isdecimal() and len(reading) < 19 else None
    redos = checkpoints.filter(trigger=Compaction.Trigger.REDO).exclude(replaces=None)
    for old, new, at in redos.values_list("replaces", "pk", "finished_at"):
        if old == pk and (pk not in ids or (at and at > frame.opened_at(request))):
            pk = new  # it was redone under the reader's eyes, or before it applied
    if reading and pk not in ids:  # it has been undone before it applied
        pk = None
    changeable = changeable_id(session)
    pk = pk or changeable
    shown = whole.last() if pk is None else get_object_or_404(whole, pk=pk)
    number = sum(each <= shown.pk for each in ids) if shown else 0
    page = Paginator(checkpoints.reverse(), PAGE_SIZE).get_page(
        request.GET.get("page", (len(ids) - number) // PAGE_SIZE + 1)
    )
    newest = page.paginator.count - page.start_index() + 1
    return frame.tab(
        request,
        session,
        "checkpoints",
        page=page,
        numbered=[(newest - at, checkpoint) for at, checkpoint in enumerate(page)],
        checkpoint=shown,
        reading=shown.pk if shown else "",
        body=parts_of(shown) if shown else None,
        number=number,
        is_latest=number == len(ids),
        newest_id=max(ids, default=None),
        is_changeable=shown and shown.pk == changeable,
        attempts=shown.attempts.order_by("pk") if shown else [],
        **frame.job_of(request, session),
        notes=session.notes.order_by("pk"),
    )


@require_http_methods(["GET", "POST"])
def redo(request: HttpRequest, public_id: str, pk: int) -> HttpResponse:
    session = frame.found(public_id)
    checkpoint = get_object_or_404(checkpoints_of(session), pk=pk)
    posted = request.POST if request.method == "POST" else None
    form = RedoForm(posted, initial={"law": checkpoint.law, "guidance": checkpoint.guidance})
    if form.is_valid():
        try:
            compactions.redo(session, checkpoint, **form.cleaned_data)
            return frame.changed()
        except Refused as refused:
            form.add_error(None, translated(refused.args[0]))
    context = {"form": form, "laws": LAWS}
    return render(request, "sessions/redo.html", context, status=422 if form.errors else 200)


@require_http_methods(["GET", "POST"])
def undo(request: HttpRequest, public_id: str) -> HttpResponse:
    """The question names its checkpoint, since another may land before it is answered."""
    session = frame.found(public_id)
    form = UndoForm(request.POST if request.method == "POST" else request.GET)
    if not form.is_valid():
        raise BadRequest
    pk = form.cleaned_data["checkpoint"]
    if request.method == "POST":
        return frame.attempt(request, _("Not undone"), lambda: compactions.undo(session, pk))
    checkpoints = checkpoints_of(session)
    checkpoint = get_object_or_404(checkpoints, pk=pk or changeable_id(session))
    context = {
        "checkpoint": checkpoint,
        "number": checkpoints.filter(pk__lte=checkpoint.pk).count(),
    }
    return render(request, "sessions/undo.html", context)


@require_POST
def pin(request: HttpRequest, public_id: str) -> HttpResponse:
    session, form = frame.found(public_id), NoteForm(request.POST)
    if not form.is_valid():
        return frame.refusal(request, _("Note not pinned"), str(form.errors["text"][0]), 422)
    session.notes.create(text=form.cleaned_data["text"])
    return frame.changed()


@require_POST
def unpin(request: HttpRequest, public_id: str, pk: int) -> HttpResponse:
    frame.found(public_id).notes.filter(pk=pk).delete()
    return frame.changed()
