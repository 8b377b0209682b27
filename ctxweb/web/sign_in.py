"""Trades CTXWEB_TOKEN for the cookie that `ctxweb.access` lets in."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme, urlencode
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from ctxweb import access
from ctxweb.store.models import SignIn
from ctxweb.web.middleware import View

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
    cookie, now = access.cookie_for(token, secrets.token_hex()), timezone.now()
    SignIn.objects.filter(expires_at__lt=now).delete()
    SignIn.objects.create(digest=digest_of(cookie), expires_at=now + SIGNED_IN_FOR)
    # Behind a proxy that ends TLS, only the browser's Origin tells that it came by https.
    by_https = request.is_secure() or request.headers.get("origin", "").startswith("https://")
    response.set_cookie(
        access.COOKIE,
        cookie,
        max_age=SIGNED_IN_FOR,
        secure=by_https,
        httponly=True,
        samesite="Lax",
    )
    return response


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    sign_in_of(request).delete()
    response = HttpResponseRedirect(access.SIGN_IN_PATH, status=303)
    response.delete_cookie(access.COOKIE, samesite="Lax")
    return response


def still_signed_in(view: View) -> View:
    """Middleware that refuses a well-signed cookie whose sign-in has ended."""

    def guarded(request: HttpRequest) -> HttpResponse:
        by_cookie = access.needs_cookie(request.path, request.headers, settings.CTXWEB_TOKEN)
        if not by_cookie or sign_in_of(request).exists():
            return view(request)
        if access.is_page(request.path) and "HX-Request" not in request.headers:
            query = urlencode({"next": request.get_full_path()})
            return HttpResponseRedirect(f"{access.SIGN_IN_PATH}?{query}", status=303)
        ended = {"ok": False, "detail": "this sign-in has ended"}
        return JsonResponse(ended, status=401, headers={"HX-Redirect": access.SIGN_IN_PATH})

    return guarded


def sign_in_of(request: HttpRequest) -> QuerySet[SignIn]:
    digest = digest_of(request.COOKIES.get(access.COOKIE, ""))
    return SignIn.objects.filter(digest=digest, expires_at__gt=timezone.now())


def digest_of(cookie: str) -> str:
    return hashlib.sha256(cookie.encode(errors="replace")).hexdigest()


def own_page(address: str) -> str:
    is_path = address.startswith("/") and address.isprintable() and len(address) < 2000
    return address if is_path and url_has_allowed_host_and_scheme(address, None) else "/"
