from django.urls import include, path, re_path

from ctxweb.web import assets, readiness, release, sign_in
from ctxweb.web.api import api

urlpatterns = [
    path("", include("ctxweb.web.sessions.urls")),
    path("", include("ctxweb.web.settings.urls")),
    path("api/", api.urls),
    path("healthz", readiness.healthz),
    path("release", release.release, name="release"),
    path("sign-in", sign_in.sign_in),
    path("sign-out", sign_in.sign_out),
    re_path(r"^static/(?P<name>(?:\w[\w.-]{0,60}/){0,3}\w[\w.-]{0,60})$", assets.asset),
]
