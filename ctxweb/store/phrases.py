"""A column for notices and errors, which keeps a phrase as its code and its values."""

import json
from typing import Any

from django.db import models

from ctxweb.core.phrases import Phrase, phrase

MARK = "\x1e"  # opens a phrase. Any other text stands for itself.


class PhraseField(models.TextField):
    def deconstruct(self) -> Any:
        """The column is a plain text, so migrations need not know."""
        name, _, arguments, options = super().deconstruct()
        return name, "django.db.models.TextField", arguments, options

    def get_prep_value(self, value: Any) -> Any:
        is_marked = isinstance(value, str) and value.startswith(MARK)
        if isinstance(value, Phrase) or is_marked:
            return MARK + json.dumps(taken_apart(value), ensure_ascii=False)
        return super().get_prep_value(value)

    def from_db_value(self, value: str | None, *_: object) -> str | None:
        if not value or not value.startswith(MARK):
            return value
        try:
            return put_together(json.loads(value.removeprefix(MARK)))
        except ValueError:  # a provider's words that happen to open alike
            return value


def taken_apart(value: object) -> object:
    if not isinstance(value, Phrase):
        return value
    return [value.code, {name: taken_apart(each) for name, each in value.values.items()}]


def put_together(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    code, values = stored
    return phrase(code, **{name: put_together(each) for name, each in values.items()})
