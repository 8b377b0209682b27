"""Trades CTXWEB_TOKEN for the cookie that `ctxweb.access` lets in."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from ctxweb import access

SIGNED_IN_FOR = timedelta(days=30)


@never_cache
@require_http_methods(["GET", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    token: str = settings.CTXWEB_TOKEN
    destination = own_page(request.POST.get("next") or request.GET.get("next", ""))
    response = HttpResponseRedirect(destination, status=303)
    if not token:
        return response
    if request.method == "GET":
        return render(request, "sign_in.html", {"next": destination})
    if not access.same_secret(request.POST.get("token", "").strip(), token.strip()):
        return render(request, "sign_in.html", {"next": destination, "wrong": True}, status=401)
    # Behind a proxy that ends TLS, only the browser's Origin tells that it came by https.
    by_https = request.is_secure() or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(
        access.COOKIE,
        access.cookie_for(token),
        max_age=SIGNED_IN_FOR,
        secure=by_https,
        httponly=True,
        samesite="Lax",
    )
    return response


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    response = HttpResponseRedirect(access.SIGN_IN_PATH, status=303)
    response.delete_cookie(access.COOKIE, samesite="Lax")
    return response


def own_page(address: str) -> str:
    is_path = address.startswith("/") and address.isprintable() and len(address) < 2000
    return address if is_path and url_has_allowed_host_and_scheme(address, None) else "/"
