"""The Conversation tab: the whole original history, and what became of each part."""

from collections import Counter
from typing import NamedTuple

from django.core.paginator import Paginator
from django.db.models import Case, F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_safe

from ctxweb.core import prune
from ctxweb.core.messages import Kind
from ctxweb.store import search
from ctxweb.store.models import Original, Session
from ctxweb.web.sessions import frame
from ctxweb.web.sessions.checkpoints import checkpoints_of
from ctxweb.web.sessions.fates import Reach, fates_of, reach_of

PAGE_SIZE = 60
RESULTS_PAGE_SIZE = 15
PREVIEW = 1_200  # characters
ONE_LINE = 200
LONGEST_SHOWN = 200_000
FATES = {
    "sent": gettext_lazy("The model gets it as it is"),
    "pruned": gettext_lazy("The model gets its start and its end"),
    "trimmed": gettext_lazy("The model gets it without what the gate hides"),
    "folded": gettext_lazy("The model gets the checkpoint in its place"),
    "earlier": gettext_lazy("The agent's own compaction replaced it"),
    "replaced": gettext_lazy("The agent has cleared it since"),
    "rewound": gettext_lazy("It is on a branch that the agent left"),
}
SPEAKERS = {
    Kind.TYPED: gettext_lazy("You"),
    Kind.SAID: gettext_lazy("Model"),
    Kind.STANDING: gettext_lazy("Instruction"),
    Kind.SUMMARY: gettext_lazy("Agent's summary"),
    Kind.EVENT: gettext_lazy("Event"),
    Kind.THINKING: gettext_lazy("Thinking"),
    Kind.CALL: gettext_lazy("Call"),
    Kind.RESULT: gettext_lazy("Result"),
    Kind.RECORD: gettext_lazy("Record"),
    Kind.OTHER: gettext_lazy("Other"),
    Kind.MEDIA: gettext_lazy("Image or file"),
}
PROSE = (Kind.TYPED, Kind.SAID)


class Stretch(NamedTuple):
    """The messages of one checkpoint, to which the list is narrowed."""

    pk: int
    number: int
    reach: Reach


def stretch_of(session: Session, asked: str | None) -> Stretch | None:
    for number, checkpoint in enumerate(checkpoints_of(session) if asked else (), 1):
        if str(checkpoint.pk) == asked:
            return Stretch(checkpoint.pk, number, reach_of(session, checkpoint))
    return None


def readable(session: Session) -> QuerySet[Original]:
    """Reasoning that the provider keeps sealed would add an empty row to every step."""
    return session.originals.exclude(kind=Kind.THINKING, characters=0)


@require_safe
def show(request: HttpRequest, public_id: str) -> HttpResponse:
    session = frame.found(public_id)
    query, only = search.cleaned(request.GET.get("q", "")), request.GET.get("only", "")
    fates = fates_of(session)
    originals = search.matching(session, query) if query else readable(session)
    if stretch := stretch_of(session, request.GET.get("checkpoint")):
        originals = originals.filter(stretch.reach.folded())
    found = list(originals.order_by("pk").values_list("pk", fates, "kind"))
    counts = Counter(fate for _, fate, _ in found)
    ids = [pk for pk, fate, kind in found if only in ("", fate, kind)]
    page = Paginator(ids, RESULTS_PAGE_SIZE if query else PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    return frame.tab(
        request,
        session,
        "conversation",
        query=query,
        only=only,
        stretch=stretch,
        total=len(found),
        fates=[(name, counts[name], meaning) for name, meaning in FATES.items() if name in counts],
        page=page,
        parts=parts_of(Original.objects.filter(pk__in=list(page)), fates, query),
    )


def parts_of(originals: QuerySet[Original], fates: Case, query: str) -> list[dict[str, object]]:
    columns = ("pk", "position", "kind", "name", "characters", "tokens")
    parts = originals.order_by("pk").values(*columns, fate=fates, text=F("content__text"))
    return [
        {
            **part,
            "text": text[: PREVIEW if part["kind"] in PROSE else ONE_LINE],
            "speaker": SPEAKERS.get(Kind(part["kind"])) or part["kind"].capitalize(),
            "prose": part["kind"] in PROSE,
            "whole": part["characters"] <= PREVIEW,
            "excerpt": search.excerpt(text, query, context=1, limit=3) if query else None,
        }
        for part in parts
        for text in [search.as_it_reads(part["kind"], part["text"], query)]
    ]


@require_safe
def locate(request: HttpRequest, public_id: str, pk: int) -> HttpResponse:
    """Leads to the page of the conversation that holds a part."""
    originals = readable(frame.found(public_id))
    page = originals.filter(pk__lt=get_object_or_404(originals, pk=pk).pk).count() // PAGE_SIZE + 1
    return redirect(f"{reverse('conversation', args=[public_id])}?page={page}#part-{pk}")


@require_safe
def part(request: HttpRequest, public_id: str, pk: int) -> HttpResponse:
    """A part's whole text: for its opened row, or else as plain text."""
    session = frame.found(public_id)
    reach = reach_of(session, session.checkpoint)
    original = get_object_or_404(session.originals, pk=pk)
    text = original.content.text
    if "HX-Request" not in request.headers:
        return HttpResponse(text, content_type="text/plain; charset=utf-8")
    text = search.as_it_reads(original.kind, text)
    pieces = prune.split(text, reach.fold.limit) if pk in reach.pruned else (text, "", "")
    start, gone, end = (piece[:LONGEST_SHOWN] for piece in pieces)
    cut_short = len(start + gone + end) < len(text)
    context = {"part": original, "start": start, "gone": gone, "end": end, "cut_short": cut_short}
    return render(request, "sessions/part_text.html", context)
