"""A session's id as one part of a path."""

from urllib.parse import quote, unquote

from django.urls import register_converter


class SessionId:
    """Any printable string. The server decodes a path once before routing, so an id that holds
    a slash, or is all dots, is encoded twice."""

    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        return unquote(value)

    def to_url(self, value: str) -> str:
        return quote(value, safe=":@") if value.strip(".") else "%2E" * len(value)


register_converter(SessionId, "session")
