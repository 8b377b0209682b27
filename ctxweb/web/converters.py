"""A session's id as one part of a path."""

from urllib.parse import quote, unquote

from django.urls import register_converter


class SessionId:
    """Any printable string. The server decodes a path once before routing, so an id that holds
    a slash is encoded twice."""

    regex = "[^/]+"

    def to_python(self, value: str) -> str:
        return unquote(value)

    def to_url(self, value: str) -> str:
        return quote(value, safe=":@")


register_converter(SessionId, "session")
