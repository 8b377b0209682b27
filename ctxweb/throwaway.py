"""A real `ctxweb serve` on a folder of its own, with none of the user's data, keys or agents."""

import json
import os
import site
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx

from ctxweb.access import TOKEN_HEADER, tokens

INHERITED = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME", "LANG", "TZ")
START_SECONDS = 60


@contextmanager
def server(
    purpose: str,
    gateway: httpx.Client,
    settings: Mapping[str, Any],
    variables: Mapping[str, str],
    quiet: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """It listens at the base URL of `gateway`, which is given its token."""
    with TemporaryDirectory(prefix=f"ctxweb-{purpose}-") as folder:
        home = Path(folder, "data")
        home.mkdir()
        gateway.headers[TOKEN_HEADER] = tokens.generate(home)
        config = Path(folder, "settings.yaml")
        config.write_text(json.dumps(settings))
        environment = {name: os.environ[name] for name in INHERITED if name in os.environ} | {
            **dict.fromkeys(["HOME", "USERPROFILE"], folder),
            "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put ctxweb
            "CTXWEB_HOME": str(home),
            **variables,
        }
        options = [f"--port={gateway.base_url.port or 80}", f"--config={config}"]
        output = subprocess.DEVNULL if quiet else None
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ctxweb", "serve", *options],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            yield process
        finally:
            process.kill()  # its data is about to go, so there is nothing to finish
            process.wait()


def comes_up(process: subprocess.Popen[bytes], gateway: httpx.Client, provider: str) -> bool:
    """Only this server knows `provider`, so nothing is written to another on the same port."""
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError, ValueError, KeyError):
            if provider in gateway.get("/api/settings").json()["settings"]["providers"]:
                return True
        time.sleep(0.1)
    return False
