"""Trades the token, or a link's ticket, for the cookie that `ctxweb.access` lets in."""

import hashlib
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from ctxweb import access
from ctxweb.access import rules, tokens
from ctxweb.access.peers import Peer
from ctxweb.store.models import SignIn
from ctxweb.web.middleware import View

SIGNED_IN_FOR = timedelta(days=30)


def visit_of(request: HttpRequest) -> rules.Visit:
    """A request that Django made itself, with no connection, is the owner's."""
    return getattr(request, "scope", {}).get(rules.VISIT) or rules.Visit(
        str(request.method), request.path, request.headers, Peer.OWNER, own_token=""
    )


@never_cache
@require_http_methods(["GET", "POST"])
def sign_in(request: HttpRequest) -> HttpResponse:
    visit, ticket = visit_of(request), request.GET.get("ticket", "")
    destination = own_page(request.POST.get("next") or request.GET.get("next", ""))
    response = HttpResponseRedirect(destination, status=303)
    is_typed = request.method == "POST"
    if not visit.token:
        return response
    if is_typed:
        let_in = tokens.same_secret(request.POST.get("token", "").strip(), visit.token)
    else:
        let_in = tokens.is_good_ticket(ticket, visit.token) and spend(ticket)
    if let_in:
        SignIn.objects.filter(expires_at__lt=timezone.now()).delete()
        spend(cookie := tokens.signed(visit.token, tokens.FOR_COOKIE))
        # Behind a proxy that ends TLS, only the browser's Origin tells that it came by https.
        by_https = request.is_secure() or request.headers.get("origin", "").startswith("https://")
        response.set_cookie(
            visit.cookie_name,
            cookie,
            max_age=SIGNED_IN_FOR,
            secure=by_https,
            httponly=True,
            samesite="Lax",
        )
        return response
    if not is_typed and is_signed_in(visit):
        return response
    context = {"shared": settings.CTXWEB_TOKEN != "", "wrong": is_typed, "spent": ticket != ""}
    return render(request, "sign_in.html", context, status=401 if is_typed or ticket else 200)


def spend(secret: str) -> bool:
    """Notes a cookie or a ticket, and says whether it is new."""
    until = {"expires_at": timezone.now() + SIGNED_IN_FOR}
    return SignIn.objects.get_or_create(digest=digest_of(secret), defaults=until)[1]


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    visit = visit_of(request)
    sign_in_of(visit).delete()
    response = HttpResponseRedirect(access.SIGN_IN_PATH, status=303)
    response.delete_cookie(visit.cookie_name, samesite="Lax")
    return response


def still_signed_in(view: View) -> View:
    """Middleware that refuses a well-signed cookie whose sign-in has ended."""

    def guarded(request: HttpRequest) -> HttpResponse:
        visit = visit_of(request)
        if not visit.needs_cookie or is_signed_in(visit):
            return view(request)
        address = visit.sign_in_address(request.get_full_path())
        if access.is_page(request.path) and "HX-Request" not in request.headers:
            return HttpResponseRedirect(address, status=303)
        ended = {"ok": False, "detail": "this sign-in has ended"}
        return JsonResponse(ended, status=401, headers={"HX-Redirect": address})

    return guarded


def is_signed_in(visit: rules.Visit) -> bool:
    is_genuine = tokens.is_signed(visit.cookie, visit.token, tokens.FOR_COOKIE)
    return is_genuine and sign_in_of(visit).exists()


def sign_in_of(visit: rules.Visit) -> QuerySet[SignIn]:
    return SignIn.objects.filter(digest=digest_of(visit.cookie), expires_at__gt=timezone.now())


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def own_page(address: str) -> str:
    is_path = address.startswith("/") and address.isprintable() and len(address) < 2000
    return address if is_path and url_has_allowed_host_and_scheme(address, None) else "/"
