"""What `forked` loads once for all its processes. None of it reads the environment or settings."""

import gc
from importlib import import_module

from ctxweb.core import prices, tokens

for name in (
    *("django.core.management.commands.migrate", "django.core.handlers.asgi", "django.urls"),
    *("django.db.backends.sqlite3.base", "django.template.defaulttags", "django.shortcuts"),
    *("httpx", "httpx_aiohttp", "uvicorn", "h11", "prometheus_client", "markdown_it"),
    *("click", "filelock", "tomlkit", "yaml", "zstandard", "servestatic.base", "pytest"),
    *("ctxweb.agents", "ctxweb.policy", "ctxweb.prompt.render", "ctxweb.core.config_file"),
):
    import_module(name)
tokens.encoding()
prices.window_of("", "")
gc.freeze()
