from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from ctxweb.store.models import SettingsDocument


@require_safe
def healthz(request: HttpRequest) -> JsonResponse:
    try:
        SettingsDocument.objects.exists()
    except DatabaseError:
        return JsonResponse({"ok": False, "detail": "the database cannot be read"}, status=503)
    return JsonResponse({"ok": True})
