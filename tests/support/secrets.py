"""Made-up secrets. They are put together at run time, so that no scanner flags the repository."""

import random
import string
from typing import NamedTuple

LETTERS = string.ascii_letters + string.digits


class Planted(NamedTuple):
    value: str  # what must not get out
    text: str  # the value in its setting


def ten_kinds(seed=0):
    draw = random.Random(seed)

    def noise(length, letters=LETTERS):
        return "".join(draw.choices(letters, k=length))

    def planted(value, setting="{}"):
        return Planted(value, setting.format(value))

    edge = "-----{} RSA PRIVATE " + "KEY-----"
    key_file = f"{edge.format('BEGIN')}\n{{}}\n{noise(64)}\n{noise(10)}==\n{edge.format('END')}"
    return {
        "stripe": planted("sk_" + "live_" + noise(24)),
        "github": planted("gh" + "p_" + noise(36)),
        "anthropic": planted("sk-" + "ant-api03-" + noise(95)),
        "aws": planted("AK" + "IA" + noise(16, string.ascii_uppercase + "234567")),
        "jwt": planted(f"ey{'J' + noise(20)}.ey{'J' + noise(40)}.{noise(43)}"),
        "password": planted(f"Blue_heron{draw.randrange(1000, 9999)}x", "DB_PASSWORD={}"),
        "named key": planted(noise(32, "0123456789abcdef"), '"apiKey": "{}"'),
        "url": planted(f"p{noise(12)}7", "postgres://shop:{}@db.internal:5432/orders"),
        "header": planted(noise(40), "Authorization: Bearer {}"),
        "private key": planted(noise(64), key_file),
    }
