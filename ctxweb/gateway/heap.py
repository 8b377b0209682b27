"""Gives freed memory back to the system, which glibc does not do by itself after large requests."""

import asyncio
import ctypes
import platform

from ctxweb.gateway.bodies import InFlight

SECONDS = 5


async def trim_when_idle(in_flight: InFlight) -> None:
    """Until it is cancelled."""
    while platform.libc_ver()[0] == "glibc":
        await asyncio.sleep(SECONDS)
        if not in_flight.total:
            await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)
