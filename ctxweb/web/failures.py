"""What went wrong, in words: as a page, or as JSON for a script and for the pages' own."""

import sys

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import Error
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.translation import gettext as _

from ctxweb import access
from ctxweb.store.models import Session


def answer(request: HttpRequest, status: int, title: str, reason: str) -> HttpResponse:
    if "HX-Request" in request.headers or not access.is_page(request.path):
        return JsonResponse({"ok": False, "detail": reason}, status=status)
    return render(request, "failure.html", {"title": title, "reason": reason}, status=status)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    limits: dict[type, str] = {
        RequestDataTooBig: f"{settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20:g} MB",
        TooManyFieldsSent: _("{count:,} fields").format(
            count=settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        ),
    }
    if limit := limits.get(type(exception)):
        reason = _("A form holds up to {limit}. Shorten it.").format(limit=limit)
        return answer(request, 413, _("Too large"), reason)
    reason = _("ctxweb could not read this form. Reload the page and try again.")
    return answer(request, 400, _("Not understood"), reason)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if request.path.startswith("/sessions/"):
        return gone(request)
    return answer(request, 404, _("Not found"), _("There is nothing at this address."))


def gone(request: HttpRequest) -> HttpResponse:
    reason = _("This session, or this part of it, is not there. It may have been deleted.")
    return answer(request, 404, _("Not found"), reason)


def server_error(request: HttpRequest) -> HttpResponse:
    """Only a database error's first line is quoted: any other message may hold content."""
    error = sys.exception()
    if isinstance(error, Session.DoesNotExist):  # deleted while the view was at work
        return gone(request)
    reason = _("ctxweb met a fault of its own. The server's log has the details.")
    if isinstance(error, Error):
        cause = str(error).partition("\n")[0][:200]
        reason = _("ctxweb could not use its database ({cause}).").format(cause=cause)
    return answer(request, 500, _("That did not work"), reason)
