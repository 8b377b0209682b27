import httpx
import pytest
from django.utils import timezone

from ctxweb import access
from ctxweb.store.models import SignIn

TOKEN = "made-up-tökén"


@pytest.fixture
def visitor(server, settings):
    settings.CTXWEB_TOKEN = TOKEN
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


def test_signing_in_leads_to_the_page_that_was_asked_for_until_signing_out(visitor):
    asked = visitor.get("/settings/export?a=1&b=2", follow_redirects=True)
    assert asked.url.path == "/sign-in"

    answer = visitor.post(asked.url, data={"token": f" {TOKEN}\n"})
    assert answer.headers["location"] == "/settings/export?a=1&b=2"
    assert visitor.get("/settings/export").status_code == 200

    visitor.post("/sign-out")
    assert visitor.get("/api/settings").status_code == 401


@pytest.mark.parametrize("token", ["", "wrong-guess", TOKEN[:-1]])
def test_a_wrong_token_gets_no_cookie(visitor, token):
    answer = visitor.post("/sign-in", data={"token": token})
    assert answer.status_code == 401
    assert "set-cookie" not in answer.headers
    assert "That is not" in answer.text
    assert "wrong-guess" not in answer.text


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_kept_from_scripts_and_does_not_hold_the_token(visitor, server, scheme):
    origin = server.url.replace("http", scheme)
    answer = visitor.post("/sign-in", data={"token": TOKEN}, headers={"origin": origin})
    value, *flags = answer.headers["set-cookie"].split("; ")
    assert value.startswith(f"{access.COOKIE}=") and "made-up" not in value
    assert {"HttpOnly", "SameSite=Lax"} <= set(flags)
    assert ("Secure" in flags) == (scheme == "https")


@pytest.mark.parametrize(
    "address",
    ["https://other.invalid", "//other.invalid", "/\\other.invalid", "/\t/x", "javascript:1"],
)
def test_next_never_leaves_the_site(visitor, address):
    answer = visitor.post("/sign-in", data={"token": TOKEN, "next": address})
    assert answer.headers["location"] == "/"


def test_without_a_token_there_is_nothing_to_sign_in_to(visitor, settings):
    settings.CTXWEB_TOKEN = ""
    answer = visitor.get("/sign-in?next=/settings")
    assert answer.headers["location"] == "/settings"
    assert "set-cookie" not in answer.headers


def signed_in(visitor):
    """The headers of a browser that has just signed in."""
    cookie = visitor.post("/sign-in", data={"token": TOKEN}).cookies[access.COOKIE]
    visitor.cookies.clear()
    return {"cookie": f"{access.COOKIE}={cookie}"}


def test_signing_out_ends_a_copied_cookie_and_no_other_browsers(visitor):
    copied, other = signed_in(visitor), signed_in(visitor)
    assert visitor.get("/api/settings", headers=copied).status_code == 200

    visitor.post("/sign-out", headers=copied)
    assert visitor.get("/api/settings", headers=copied).status_code == 401
    assert visitor.get("/settings", headers=copied).headers["location"].startswith("/sign-in?")
    assert visitor.get("/api/settings", headers=other).status_code == 200


@pytest.mark.parametrize("ended", [False, True])
def test_a_refresh_or_a_form_leads_back_to_its_page_after_signing_in(visitor, server, ended):
    cookie = signed_in(visitor) if ended else {}
    SignIn.objects.all().delete()
    page, back = f"{server.url}/usage?days=7", "/sign-in?next=%2Fusage%3Fdays%3D7"

    refresh = visitor.get(
        "/settings", headers=cookie | {"hx-request": "true", "hx-current-url": page}
    )
    form = visitor.post("/release", headers=cookie | {"referer": page})

    assert refresh.headers["hx-redirect"] == form.headers["location"] == back


def test_a_sign_in_ends_with_its_time_or_with_the_token(visitor, settings):
    old = signed_in(visitor)
    SignIn.objects.update(expires_at=timezone.now())
    assert visitor.get("/api/settings", headers=old).status_code == 401

    new = signed_in(visitor)
    settings.CTXWEB_TOKEN = "another"
    assert visitor.get("/api/settings", headers=new).status_code == 401
