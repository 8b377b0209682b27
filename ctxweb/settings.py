"""Django's settings. What users tune is in the settings document (`ctxweb.core.config`)."""

import logging
import os
import secrets
import sqlite3
from pathlib import Path
from typing import Any

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

CTXWEB_HOME = Path(os.environ.get("CTXWEB_HOME") or "~/.ctxweb").expanduser().absolute()
CTXWEB_TOKEN = os.environ.get("CTXWEB_TOKEN", "").strip()
CTXWEB_DEMO = os.environ.get("CTXWEB_DEMO") == "1"  # `ctxweb demo` sets it for its own server
PATIENCE = 5  # seconds that a query waits for a lock or a connection


def database(url: str) -> dict[str, Any]:
    if not url:
        if sqlite3.sqlite_version_info < (3, 34):  # a released migration needs its trigrams
            raise ImproperlyConfigured(
                f"this Python has SQLite {sqlite3.sqlite_version}; 3.34 or newer is needed"
            )
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": CTXWEB_HOME / "ctxweb.sqlite3",
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": PATIENCE,
                "init_command": pragmas,
            },
        }
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("CTXWEB_DATABASE_URL must start with postgresql://")
    try:
        config: dict[str, Any] = dict(dj_database_url.parse(url))
    except ValueError:
        raise ImproperlyConfigured("CTXWEB_DATABASE_URL is not a valid URL") from None
    # Neither a lock, nor a node that hangs while it holds one, nor a dead link stalls an agent.
    patience = {
        "connect_timeout": PATIENCE,
        "tcp_user_timeout": 2_000 * PATIENCE,
        "options": f"-c lock_timeout={PATIENCE}s -c idle_in_transaction_session_timeout=60s",
    }
    return config | {"OPTIONS": patience | config.get("OPTIONS", {})}


DATABASES = {"default": database(os.environ.get("CTXWEB_DATABASE_URL", ""))}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# `ctxweb.access` checks Host, Origin and the token for pages, API and gateway alike. Django
# signs nothing, so its key need not last.
ALLOWED_HOSTS = ["*"]
SECRET_KEY = secrets.token_hex()

# ctxweb comes first, so that its `runserver` replaces Django's.
INSTALLED_APPS = ["ctxweb", "ctxweb.store", "django.contrib.staticfiles", "django_htmx", "ninja"]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "ctxweb.web.middleware.content_security",
    "ctxweb.web.language.LocaleMiddleware",
    "ctxweb.web.sign_in.still_signed_in",
    "django_htmx.middleware.HtmxMiddleware",
]
ROOT_URLCONF = "ctxweb.web.urls"
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000  # the providers' card sends six for each model

# A wheel holds templates and styles inside the package; a checkout holds them beside it.
_package = Path(__file__).parent
_assets = _package if (_package / "templates").is_dir() else _package.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": ["django.template.context_processors.request"],
            "builtins": ["django.templatetags.i18n", "ctxweb.web.formats"],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
SERVESTATIC_USE_FINDERS = True  # straight from the packages, with no collecting step
SERVESTATIC_MAX_AGE = 0  # browsers ask each time, so an upgrade never meets an old script
SERVESTATIC_ALLOW_ALL_ORIGINS = False

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("zh-hans", "简体中文")]
LANGUAGE_COOKIE_NAME = "ctxweb_language"  # browsers share cookies between a host's ports
LANGUAGE_COOKIE_AGE = 400 * 86_400
LANGUAGE_COOKIE_SAMESITE = "Lax"
TIME_ZONE = "UTC"


def is_news(record: logging.LogRecord) -> bool:
    """The gateway means to drop a connection when its provider did, and to decline HTTP/2."""
    return not str(record.msg).startswith(("ASGI callable returned without", "Unsupported upgrade"))


LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "line": {
            "class": "ctxweb.core.secrets.MaskingFormatter",
            "format": "%(asctime)s %(message)s",
            "datefmt": "%Y-%m-%dT%H:%M:%SZ",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "ctxweb": {"level": "WARNING" if CTXWEB_DEMO else "INFO"},
        "django.request": {"level": "ERROR"},
        "pypdf": {"level": "CRITICAL"},  # its warnings quote the user's file
        "uvicorn.error": {"filters": [is_news]},
    },
}
