"""The JSON API at /api/: one router a module."""

from importlib.metadata import version

from ninja import NinjaAPI, Swagger

from ctxweb.web.api import settings

api = NinjaAPI(
    title="ctxweb",
    version=version("ctxweb"),
    urls_namespace="api",
    docs=Swagger(settings={"validatorUrl": None}),
)
api.add_router("", settings.router)
