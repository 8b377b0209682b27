"""What ctxweb costs a request, a stream and a machine: python -m bench.gateway [--peer URL]

A peer is any other gateway whose upstream is http://127.0.0.1:9911. The limits on latency are
shares of what awecompress adds, so they need it as the peer. The exit status says whether all
limits were kept.
"""

import argparse
import asyncio
import json
import secrets
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from itertools import islice

from bench import conversations
from bench.stage import CHUNKS, MB, SLOW, Stage, staged

PEER_UPSTREAM_PORT = 9911
SIZES = {"400 kB": (400_000, 60), "4 MB": (4_000_000, 60), "40 MB": (40_000_000, 12)}  # and steps
STREAMS = (200, 1_000)
REPLAYS, CONVERSATIONS, STEPS = 4, 4, 250
AT_REST = 6  # seconds
SHARES_OF_THE_PEER = {"400 kB": 0.85, "4 MB": 0.2}
LATEST_CHUNKS = {200: 10}  # by the number of streams: milliseconds, at the 99th percentile

missed: list[str] = []


def check(name: str, value: float, limit: float) -> None:
    print(f"{name}: {value:.2f} ({'OVER' if value > limit else 'limit'} {limit})")
    if value > limit:
        missed.append(name)


async def added(stage: Stage, urls: list[str], size: int, steps: int) -> list[list[float]]:
    """For each gateway, what it adds to each step of one growing conversation."""
    times: list[list[float]] = [[] for _ in urls]
    for body in islice(conversations.requests(secrets.token_hex(4), size), steps + 1):
        for url, own in zip(urls, times, strict=True):
            direct = await stage.milliseconds(stage.provider, body)
            own.append(await stage.milliseconds(url, body) - direct)
            await asyncio.sleep(0.05 if own[1:] else size / 4e6)  # the model's own time
    return times


async def chunk_delays(stage: Stage, url: str, after: float = 0) -> list[float]:
    await asyncio.sleep(after)
    asked = [{"role": "user", "content": f"{SLOW.decode()} {secrets.token_hex(4)}"}]
    body = {"model": conversations.MODEL, "stream": True, "messages": asked}
    return [
        (time.monotonic() - float(line.split(b"@")[1])) * 1_000
        async for line in (await stage.post(url, json.dumps(body).encode())).content
        if b"@" in line
    ]


async def many_streams(stage: Stage, url: str, count: int) -> tuple[int, float, float]:
    """Each is a new session, and all start within a second.

    Returns how many were complete, the seconds for all, and how late 99% of chunks were at most.
    """
    start = time.perf_counter()
    streams = await asyncio.gather(*(chunk_delays(stage, url, n / count) for n in range(count)))
    seconds, complete = time.perf_counter() - start, sum(len(each) == CHUNKS for each in streams)
    late = statistics.quantiles([delay for each in streams for delay in each], n=100)[-1]
    return complete, seconds, late


async def worst_delay_beside_40_mb(stage: Stage, url: str) -> float:
    bodies = list(islice(conversations.requests(secrets.token_hex(4), 40_000_000), 2))
    streams = asyncio.gather(*(chunk_delays(stage, url, after) for after in (0, 3)))
    for body in bodies:
        await stage.milliseconds(url, body)
    return max(map(max, await streams))


async def steps(stage: Stage, peer: dict[str, str]) -> None:
    started = time.perf_counter()
    with stage.ctxweb() as server:
        ready = time.perf_counter() - started
        print(f"serve, from an empty folder: ready in {ready:.1f} s, {server.megabytes()} MB")
        gateways = {"ctxweb": server.gateway} | peer
        for label, (size, count) in SIZES.items():
            times = await added(stage, list(gateways.values()), size, count)
            for name, (first, *rest) in zip(gateways, times, strict=True):
                median, worst = statistics.median(rest), max(rest)
                print(f"{label}, {name}: +{median:.1f} ms (worst {worst:.0f}, first {first:.0f})")
            if peer and label in SHARES_OF_THE_PEER:
                ours, theirs = (statistics.median(each[1:]) for each in times)
                check(f"{label}, ctxweb over the peer", ours / theirs, SHARES_OF_THE_PEER[label])
        if not peer:
            print("Without --peer, the limits on latency are not checked.")
        for name, url in gateways.items():
            delay = await worst_delay_beside_40_mb(stage, url)
            print(f"a stream beside 40 MB requests, {name}: a chunk is {delay:.0f} ms late at most")


async def streams(stage: Stage, peer: dict[str, str]) -> None:
    with stage.ctxweb() as server:
        for count in STREAMS:
            for name, url in ({"ctxweb": server.gateway, "direct": stage.provider} | peer).items():
                complete, seconds, late = await many_streams(stage, url, count)
                label = f"{count} streams, {name}"
                print(f"{label}: all end in {seconds:.1f} s, 99% of chunks within {late:.1f} ms")
                if name == "ctxweb":
                    check(f"{label}: incomplete", count - complete, 0)
                if name == "ctxweb" and count in LATEST_CHUNKS:
                    check(f"{label}: ms late", late, LATEST_CHUNKS[count])
                await server.at_rest()


async def footprint(stage: Stage, peer: dict[str, str]) -> None:
    async def converse() -> None:
        for body in islice(conversations.requests(secrets.token_hex(4)), STEPS):
            await stage.milliseconds(server.gateway, body)

    with stage.ctxweb(window=100_000) as server:
        after = []
        for _ in range(REPLAYS):
            await asyncio.gather(*(converse() for _ in range(CONVERSATIONS)))
            await asyncio.sleep(AT_REST)
            after.append(server.megabytes())
        print(f"memory at rest after each replay of {CONVERSATIONS * STEPS} steps: {after} MB")
        with closing(sqlite3.connect(server.database)) as database:
            [(text, checkpoints, size)] = database.execute(
                "SELECT sum(characters), (SELECT count(*) FROM store_compaction),"
                " (SELECT page_count * page_size FROM pragma_page_count, pragma_page_size)"
                " FROM (SELECT DISTINCT content_id, characters FROM store_original)"
            )
        print(f"database: {size / text:.2f} x {text // MB} MB of text, {checkpoints} checkpoints")


PARTS = {part.__name__: part for part in (steps, streams, footprint)}


async def main(options: argparse.Namespace) -> None:
    async with staged(PEER_UPSTREAM_PORT if options.peer else 0) as stage:
        for name in [options.only] if options.only else PARTS:
            await PARTS[name](stage, {"peer": options.peer} if options.peer else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", metavar="URL", help="another gateway's base URL, without /v1")
    parser.add_argument("--only", choices=PARTS)
    asyncio.run(main(parser.parse_args()))
    sys.exit(bool(missed))
