"""New session: one that waits for its agent, so that its gate can be set first."""

import secrets
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from ctxweb import agents
from ctxweb.prompt.conversation import LONGEST_WORKSPACE
from ctxweb.store import gates
from ctxweb.store.models import Session


def new_id() -> str:
    return secrets.token_hex(6)


class NewSessionForm(forms.Form):
    # Chosen when the dialog opens, so that a form that is sent twice makes one session.
    public_id = forms.RegexField(r"^[0-9a-f]{12}\Z", initial=new_id, required=False)
    workspace = forms.CharField(initial="default")
    agent = forms.ChoiceField(
        choices=[(agent.name, agent.label) for agent in (*agents.KNOWN, agents.UNKNOWN)]
    )

    def clean_workspace(self) -> str:
        typed: str = self.cleaned_data["workspace"]
        if len(typed) > LONGEST_WORKSPACE or not typed.isprintable():  # as the gateway has it
            rule = _("A workspace is at most {length} printable characters.")
            raise forms.ValidationError(rule.format(length=LONGEST_WORKSPACE))
        if not typed.strip("."):  # an address would lose it
            raise forms.ValidationError(_("Give the folder’s whole path, such as /srv/shop."))
        folder = typed.rstrip("/\\")  # as agents state their working directory
        is_root = not folder or folder.endswith(":")
        in_use = Session.objects.filter(workspace=typed, step_count__gt=0).exists()
        return typed if is_root or in_use else folder


@require_http_methods(["GET", "POST"])
def new_session(request: HttpRequest) -> HttpResponse:
    roots = Session.objects.filter(subagent=False)
    latest: dict[str, Any] = dict(
        roots.values("workspace", "agent").order_by("active_at").last() or {}
    )
    asked = {name: request.GET[name] for name in ("workspace", "agent") if request.GET.get(name)}
    form = NewSessionForm(request.POST or None, initial=latest | asked)
    if form.is_valid():
        sent = form.cleaned_data
        session = gates.new_session(sent["workspace"], sent["agent"], sent["public_id"] or new_id())
        return HttpResponseClientRedirect(reverse("session", args=[session.public_id]))
    workspaces = roots.order_by("workspace").values_list("workspace", flat=True).distinct()
    context = {"form": form, "workspaces": workspaces}
    return render(request, "sessions/new.html", context, status=422 if form.errors else 200)
