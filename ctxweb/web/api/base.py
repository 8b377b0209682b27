"""What the routes share."""

from typing import Annotated

from ninja.errors import HttpError
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from ctxweb.store import sessions
from ctxweb.store.models import Session

Revision = Annotated[int, Field(ge=0, strict=True)]


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, from_attributes=True)


class Problem(Shape):
    ok: bool = False
    detail: str


class Invalid(Problem):
    problems: dict[str, str] = Field(description="Each bad field, with the rule that it breaks.")


BAD_INPUT = {400: Problem, 413: Problem, 422: Invalid}
BAD_SESSION = {**BAD_INPUT, 404: Problem}


def found(public_id: str) -> Session:
    session = sessions.find(public_id)
    if session is None:
        raise HttpError(404, "sessionId: there is no session with this id")
    return session
