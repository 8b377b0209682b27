import json
from dataclasses import replace
from typing import Any, TypeVar

from django.conf import settings as deployment
from django.core.exceptions import BadRequest
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from ctxweb import takeover
from ctxweb.core import config, config_file
from ctxweb.core.errors import Stale
from ctxweb.core.phrases import joined, phrase
from ctxweb.store import gates, windows
from ctxweb.store import settings as store
from ctxweb.store.models import Workspace
from ctxweb.upstream import keys, model_lists
from ctxweb.web.settings import cards, conflicts, display, drafts, fields
from ctxweb.web.sign_in import visit_of
from ctxweb.worker.probe import probe

AnyDraft = TypeVar("AnyDraft", bound=drafts.Draft)
Row = TypeVar("Row")


@require_GET
def page(request: HttpRequest) -> HttpResponse:
    context = {
        "cards": fresh_cards(store.load().settings),
        "templates": workspace_templates(),
        "can_sign_out": visit_of(request).needs_cookie,
    }
    return render(request, "settings/page.html", context | connections(request))


def fresh_cards(settings: config.Settings) -> dict[str, Any]:
    return {
        name: display.card(cards.fresh(kind, settings), settings)
        for name, kind in drafts.KINDS.items()
    }


@require_http_methods(["GET", "POST"])
def card(request: HttpRequest, name: str) -> HttpResponse:
    if name not in drafts.KINDS:
        raise Http404
    kind = drafts.KINDS[name]
    if request.method == "GET":
        state = cards.fresh(kind, store.load().settings)
    else:
        state = act(request, cards.Card(typed(request, kind), posted_part(request, kind, "base")))
    context = {"card": display.card(state, store.load().settings)}
    status = 409 if state.conflict else 422 if state.problems else 200
    return render(request, f"settings/{name}.html", context, status=status)


def act(request: HttpRequest, state: cards.Card) -> cards.Card:
    action = request.POST.get("action", "save")
    if action == "save":
        return cards.save(state, seen=state.base)
    if action in ("both", "mine"):
        seen = posted_part(request, type(state.draft), "theirs")
        return cards.save(state, seen, only_mine=action == "mine")
    try:
        return cards.edit(state, action, store.load().settings)
    except (ValueError, LookupError):
        raise BadRequest from None


def typed(request: HttpRequest, kind: type[AnyDraft]) -> AnyDraft:
    try:
        return kind.model_validate(fields.nest(request.POST.dict()))
    except ValueError:
        raise BadRequest from None


def posted_part(request: HttpRequest, kind: type[drafts.Draft], name: str) -> dict[str, Any]:
    """A part of the settings, as the server once wrote it into the card."""
    try:
        part = dict(json.loads(request.POST[name]))
        kind.of(part)
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
        raise BadRequest from None
    return part


def row_at(rows: list[Row], row: int) -> Row:
    if row >= len(rows):
        raise BadRequest
    return rows[row]


@require_POST
def ladder(request: HttpRequest) -> HttpResponse:
    rungs = display.ladder(typed(request, drafts.Compaction))
    return render(request, "settings/ladder.html", {"ladder": rungs})


@require_POST
def try_route(request: HttpRequest, row: int) -> HttpResponse:
    """Tries a route as it is typed, so that it can be tested before it is saved."""
    route = row_at(typed(request, drafts.Compaction).models, row).model_dump()
    settings = store.load().settings
    try:
        checked = config.amend(settings, {"rich-indexing": {"models": [route]}})
    except config.InvalidSettings as error:
        problems = [(conflicts.label_of(path), rule) for path, rule in error.problems.items()]
        return render(request, "settings/probe.html", {"problems": problems}, status=422)
    tried = checked.rich_indexing.models[0]
    provider, result = settings.all_providers[tried.provider], probe(tried, settings)
    asks_for_key = provider.api_key_env or result.error.startswith(("HTTP 401", "HTTP 403"))
    # Summaries may still get through, on the key of a conversation with the same provider.
    keyless = asks_for_key and not keys.configured_key(provider)
    context = {"probe": result, "route": tried, "provider": provider, "keyless": keyless}
    return render(request, "settings/probe.html", context)


@require_POST
def fetch_models(request: HttpRequest, row: int) -> HttpResponse:
    draft = row_at(typed(request, drafts.Providers).rows, row)
    settings = store.load().settings
    provider = settings.all_providers.get(draft.name)
    if provider and is_as_saved(draft, provider):
        error = model_lists.refresh(draft.name, provider)
    else:
        error = phrase("Save the changes to this provider first.")
    known = windows.load(settings)
    models = display.models(draft, known, display.windows_needed(known))
    context = {"row": models, "at": row, "fetched": True, "error": error}
    return render(request, "settings/models.html", context)


def is_as_saved(draft: drafts.ProviderRow, provider: config.Provider) -> bool:
    typed = (draft.base_url, draft.protocol, draft.api_key_env or "")
    return typed == (provider.base_url, provider.protocol, provider.api_key_env or "")


@require_GET
def agents(request: HttpRequest) -> HttpResponse:
    return render(request, "settings/agents.html", connections(request))


def connections(request: HttpRequest) -> dict[str, Any]:
    server_url = f"{request.scheme}://{request.get_host()}"
    return {
        "server_url": server_url,
        "agents": takeover.statuses(server_url),
        "signed_in": bool(deployment.CTXWEB_TOKEN),
    }


def workspace_templates() -> list[dict[str, Any]]:
    return [
        {"workspace": workspace, "off": [key.partition(":") for key in workspace.selections]}
        for workspace in Workspace.objects.order_by("name")
        if workspace.selections
    ]


@require_POST
def reset_template(request: HttpRequest, workspace: int, revision: int) -> HttpResponse:
    name = get_object_or_404(Workspace, pk=workspace).name
    try:
        gates.save_template(name, {}, revision)
        outcome, status = "reset", 200
    except Stale:
        outcome, status = "stale", 409
    context = {"templates": workspace_templates(), outcome: name}
    return render(request, "settings/templates.html", context, status=status)


@require_GET
def export(request: HttpRequest) -> HttpResponse:
    return HttpResponse(
        config_file.write(store.load().settings),
        content_type="application/yaml; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="ctxweb.yaml"'},
    )


@require_POST
def take_in(request: HttpRequest) -> HttpResponse:
    try:
        uploads = request.FILES.getlist("file")
        if not uploads:
            raise config.InvalidSettings({"file": phrase("must be chosen first")})
        imported = config_file.read(uploads[0].read(config_file.MAX_BYTES + 1))
        parts, kept = takeover.keeping_in_use(imported.parts)
        imported = replace(imported, parts=parts)
        agreed = request.POST.get("removing")
        removed = store.take_in(imported, may_remove=lambda things: json.dumps(things) == agreed)
    except config.InvalidSettings as error:
        problems = error.problems.items()
        return render(request, "settings/imported.html", {"problems": problems}, status=422)
    except store.WouldRemove as question:
        asking = {"at_risk": joined(question.things), "removing": json.dumps(question.things)}
        return render(request, "settings/imported.html", asking, status=409)
    report = [*imported.report(removed), *kept]
    context = {"report": report, "cards": fresh_cards(store.load().settings)}
    return render(request, "settings/imported.html", context)
