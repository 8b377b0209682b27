from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from ctxweb.access import tokens
from ctxweb.store.models import SettingsDocument
from ctxweb.web.sign_in import visit_of


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    """A command asks with a challenge, to learn whether this server may be shown its token."""
    token = settings.CTXWEB_TOKEN or visit_of(request).own_token
    challenge = request.GET.get("challenge", "")
    if token and tokens.is_signed(challenge, token, tokens.FOR_CHALLENGE):
        return JsonResponse({"proof": tokens.proof(token, challenge, int(request.get_port()))})
    try:
        SettingsDocument.objects.exists()
    except DatabaseError:
        return JsonResponse({"ok": False, "detail": "the database cannot be read"}, status=503)
    return JsonResponse({"ok": True})
