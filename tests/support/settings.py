"""The product's settings, on a throwaway data folder. CTXWEB_TEST_DATABASE_URL picks PostgreSQL."""

import atexit
import os
import shutil
import tempfile

_home = tempfile.mkdtemp(prefix="ctxweb-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
os.environ["CTXWEB_HOME"] = _home
os.environ["CTXWEB_DATABASE_URL"] = os.environ.get("CTXWEB_TEST_DATABASE_URL", "")
os.environ.pop("CTXWEB_TOKEN", None)
# No test needs a public certificate authority, and loading them all is most of a server's start.
os.environ.pop("SSL_CERT_FILE", None)
os.environ["SSL_CERT_DIR"] = _home
# Playwright's synchronous API keeps an event loop on the thread that the tests query from.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"

from ctxweb.settings import *  # noqa: E402, F403
from ctxweb.settings import DATABASES  # noqa: E402

# A file, not memory: the server's threads share it as they do in use.
_sqlite = "sqlite" in DATABASES["default"]["ENGINE"]
_name = str(DATABASES["default"]["NAME"]) if _sqlite else f"ctxweb_test_{os.getpid()}"
DATABASES["default"]["TEST"] = {"NAME": _name}
