"""Serves styles and scripts straight from the package, with no collecting step."""

import mimetypes
from pathlib import Path

from django.contrib.staticfiles import finders
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.cache import cache_control
from django.views.decorators.http import conditional_page, require_safe

TYPES = mimetypes.MimeTypes()  # Python's own table: the system's may call a script plain text


@require_safe
@conditional_page
@cache_control(no_cache=True)
def asset(request: HttpRequest, name: str) -> HttpResponse:
    found = finders.find(name)
    if not found or not Path(found).is_file():
        raise Http404
    return HttpResponse(Path(found).read_bytes(), content_type=TYPES.guess_type(name)[0])
