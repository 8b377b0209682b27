from django.urls import include, path
from django.views.i18n import JavaScriptCatalog, set_language

from ctxweb.web import failures, readiness, release, sign_in
from ctxweb.web.api import api

urlpatterns = [
    path("", include("ctxweb.web.sessions.urls")),
    path("", include("ctxweb.web.replay.urls")),
    path("", include("ctxweb.web.settings.urls")),
    path("", include("ctxweb.web.usage.urls")),
    path("api/", api.urls),
    path("healthz", readiness.healthz),
    path("language", set_language, name="language"),
    path("translations.js", JavaScriptCatalog.as_view(packages=["ctxweb"]), name="translations"),
    path("release", release.release, name="release"),
    path("sign-in", sign_in.sign_in),
    path("sign-out", sign_in.sign_out),
]

handler400 = failures.bad_request
handler404 = failures.not_found
handler500 = failures.server_error
