"""The JSON API at /api/: one router a module."""

from importlib.metadata import version

from ninja import NinjaAPI, Swagger

from ctxweb.web.api import context_trim, rich_indexing, sessions, settings


class Docs(Swagger):
    template = "api_docs.html"


api = NinjaAPI(
    title="ctxweb",
    version=version("ctxweb"),
    urls_namespace="api",
    docs=Docs(
        settings={"validatorUrl": None, "deepLinking": False, "defaultModelsExpandDepth": -1}
    ),
)
api.add_router("", settings.router)
api.add_router("", sessions.router)
api.add_router("rich-indexing", rich_indexing.router)
api.add_router("context-trim", context_trim.router)
