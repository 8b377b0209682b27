from typing import Any

from django.http import HttpRequest
from ninja import Router, Status
from pydantic import BaseModel, SkipValidation

from ctxweb import takeover
from ctxweb.core import config
from ctxweb.core.errors import Stale
from ctxweb.store import settings as store
from ctxweb.web.api.base import BAD_INPUT, Revision

router = Router(tags=["Settings"])


class RevisionedSettings(BaseModel):
    revision: Revision
    # Checked by `config`, whose messages the page and the command show too.
    settings: SkipValidation[config.Settings]


class StaleSettings(RevisionedSettings):
    ok: bool = False
    detail: str


@router.get("/settings", response=RevisionedSettings, by_alias=True)
def read_settings(request: HttpRequest) -> Any:
    return vars(store.load())


@router.put(
    "/settings",
    response={200: RevisionedSettings, 409: StaleSettings, **BAD_INPUT},
    by_alias=True,
)
def save_settings(request: HttpRequest, body: RevisionedSettings) -> Any:
    """Saves, if `revision` is still the current one. Top-level keys that are left out stay."""
    try:
        before = store.load()
        settings = config.amend(before.settings, body.settings)
        problems = takeover.cut_offs(before.settings, settings.providers)
        if problems and body.revision == before.revision:
            raise config.InvalidSettings(problems)
        return vars(store.save(settings, body.revision))
    except config.InvalidSettings as error:
        return Status(422, {"detail": str(error), "problems": error.problems})
    except Stale:
        current = store.load()
        detail = f"revision {body.revision} is stale: the settings are at {current.revision}"
        return Status(409, vars(current) | {"detail": detail})
