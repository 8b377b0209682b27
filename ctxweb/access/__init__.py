"""Who gets in: `rules` decides, `peers` asks the kernel who calls, and `tokens` signs.

The status line imports this package, so only `rules` may load Django.
"""

import ipaddress

COOKIE = "ctxweb_session"
TOKEN_HEADER = "x-ctxweb-token"
HEALTH_PATH = "/healthz"
SIGN_IN_PATH = "/sign-in"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def address_of(host: str) -> Address:
    """An IPv4 address is the same one when IPv6 wraps it."""
    address = ipaddress.ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or address_of(host).is_loopback
    except ValueError:
        return False


def is_page(path: str) -> bool:
    return not path.startswith(("/p/", "/api/", "/metrics")) or path == "/api/docs"
