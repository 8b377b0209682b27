"""The dialog that sets a missing price."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods

from ctxweb.core import config
from ctxweb.store import settings
from ctxweb.store.models import Spender
from ctxweb.web.sessions import frame

LABELS = {
    "input": gettext_lazy("Input"),
    "output": gettext_lazy("Output"),
    "cacheRead": gettext_lazy("Cache read"),
    "cacheWrite": gettext_lazy("Cache write"),
}


@require_http_methods(["GET", "POST"])
@transaction.atomic
def dialog(request: HttpRequest, spender_id: int) -> HttpResponse:
    """Like a card of the settings, it saves only over what it has shown."""
    spender, saves = get_object_or_404(Spender, pk=spender_id), request.method == "POST"
    current = (settings.lock() if saves else settings.load()).settings
    if not (provider := current.all_providers.get(spender.provider)):
        reason = _("This provider has been renamed or removed.")
        return frame.refusal(request, _("Set a price"), reason)
    model = provider.models.get(spender.model)
    prices = model.price.model_dump() if model and model.price else {}
    saved = {name: f"{amount:.10g}" for name, amount in prices.items()}
    seen = " ".join(f"{name}={amount}" for name, amount in saved.items())
    typed = {name: (request.POST if saves else saved).get(name, "").strip() for name in LABELS}
    conflict, problems = saves and request.POST.get("seen", "") != seen, {}
    if saves and not conflict:
        try:
            save(current, spender, {name: text for name, text in typed.items() if text})
        except config.InvalidSettings as invalid:
            problems = {path.rpartition(".")[2]: rule for path, rule in invalid.problems.items()}
        else:
            return frame.changed()
    fields = [(name, label, typed[name], problems.pop(name, "")) for name, label in LABELS.items()]
    context = {"spender": spender, "fields": fields, "others": problems.values(), "seen": seen}
    context |= {"conflict": conflict, "theirs": [(LABELS[name], saved[name]) for name in saved]}
    status = 409 if conflict else 422 if saves else 200
    return render(request, "usage/price.html", context, status=status)


def save(current: config.Settings, spender: Spender, typed: dict[str, str]) -> None:
    providers = current.model_dump(mode="json")["providers"]
    models = providers.setdefault(spender.provider, {}).setdefault("models", {})
    models.setdefault(spender.model, {})["price"] = typed
    settings.replace_parts({"providers": providers})
