"""The pages speak the browser's language, or the one that was chosen. The API speaks English."""

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.middleware import locale
from django.utils import translation

from ctxweb import access
from ctxweb.core.phrases import Phrase


class LocaleMiddleware(locale.LocaleMiddleware):
    def process_request(self, request: HttpRequest) -> None:
        if access.is_page(request.path):
            super().process_request(request)
        else:
            translation.activate(settings.LANGUAGE_CODE)

    def process_response(
        self, request: HttpRequest, response: HttpResponseBase
    ) -> HttpResponseBase:
        response = super().process_response(request, response)
        translation.deactivate()  # or whatever this thread does next would be in that language
        return response


def translated(text: str) -> str:
    """A phrase in the page's language. Any other text, such as a provider's, stays as it is."""
    if not isinstance(text, Phrase):
        return translation.gettext(str(text))
    values = {
        name: translated(value) if isinstance(value, str) else value
        for name, value in text.values.items()
    }
    return translation.gettext(text.code).format_map(values)
