from django.urls import path, re_path

from ctxweb.web import assets, sign_in
from ctxweb.web.api import api

urlpatterns = [
    path("api/", api.urls),
    path("sign-in", sign_in.sign_in),
    path("sign-out", sign_in.sign_out),
    re_path(r"^static/(?P<name>(?:\w[\w.-]{0,60}/){0,3}\w[\w.-]{0,60})$", assets.asset),
]
