"""The JSON API at /api/: one router a module."""

from importlib.metadata import version
from typing import Any

from django.conf import settings as deployment
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError

from ctxweb.web.api import context_trim, rich_indexing, sessions, settings, usage
from ctxweb.web.api.base import Invalid, Problem

PROBLEMS_LISTED = 20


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
api.add_router("", usage.router)
api.add_router("rich-indexing", rich_indexing.router)
api.add_router("context-trim", context_trim.router)


@api.exception_handler(HttpError)
def refuse(request: HttpRequest, error: Any) -> HttpResponse:
    problem = Problem(detail=str(error))
    return api.create_response(request, problem, status=error.status_code)


@api.exception_handler(RequestDataTooBig)
def refuse_size(request: HttpRequest, error: Any) -> HttpResponse:
    limit = deployment.DATA_UPLOAD_MAX_MEMORY_SIZE
    return refuse(request, HttpError(413, f"the body must be at most {limit:,} bytes"))


@api.exception_handler(ValidationError)
def name_the_fields(request: HttpRequest, error: Any) -> HttpResponse:
    # A location starts with where the value came from and the view's name for it.
    problems = {
        ".".join(map(str, each["loc"][2:] or each["loc"][-1:])): each["msg"]
        for each in error.errors[:PROBLEMS_LISTED]
    }
    detail = "; ".join(f"{field}: {rule}" for field, rule in problems.items())
    return api.create_response(request, Invalid(detail=detail, problems=problems), status=422)
