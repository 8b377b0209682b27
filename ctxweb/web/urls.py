from django.urls import path, re_path

from ctxweb.web import assets
from ctxweb.web.api import api

urlpatterns = [
    path("api/", api.urls),
    re_path(r"^static/(?P<name>(?:\w[\w.-]{0,60}/){0,3}\w[\w.-]{0,60})$", assets.asset),
]
