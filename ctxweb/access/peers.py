"""Which user holds a TCP socket of this machine. Only Linux tells."""

import os
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from ipaddress import ip_address
from pathlib import Path

from ctxweb.access import address_of

End = tuple[str, int]
NOWHERE = {4: ("0.0.0.0", 0), 6: ("::", 0)}  # the other end of a listener

# From linux/netlink.h, sock_diag.h and inet_diag.h.
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
HEADER = struct.Struct("=IHHII")
QUESTION = struct.Struct("=BBxxI4s16s16sIQ")
ANSWER = struct.Struct("=4x4s56xII")  # the two ports, the user, the inode
ANY_STATE, LOOPBACK_DEVICE, NO_COOKIE = 2**32 - 1, 1, 2**64 - 1


class Peer(Enum):
    OWNER = auto()  # this process's user, or root
    STRANGER = auto()
    UNSEEN = auto()  # the table lacks it: it has hung up, or it is outside this kernel
    UNKNOWN = auto()  # there is no table to ask


def by_netlink(own: End, other: End) -> int | None:
    """Asks for the one socket, which takes the same time however many there are."""
    near, far = address_of(own[0]), address_of(other[0])
    family = socket.AF_INET if near.version == 4 else socket.AF_INET6
    ports = struct.pack("!HH", own[1], other[1])
    which = (ports, near.packed, far.packed, LOOPBACK_DEVICE, NO_COOKIE)
    question = QUESTION.pack(family, socket.IPPROTO_TCP, ANY_STATE, *which)
    header = HEADER.pack(HEADER.size + QUESTION.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
        kernel.sendto(header + question, (0, 0))
        answer = kernel.recv(8192, socket.MSG_DONTWAIT)
    if HEADER.unpack_from(answer)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    found, user, inode = ANSWER.unpack_from(answer, HEADER.size)
    return user if inode and found == ports else None  # else it has offered a listener


def by_proc(own: End, other: End) -> int | None:
    """Reads every socket. Sandboxes and small kernels have no other way."""
    near, far = address_of(own[0]), address_of(other[0])
    found = {}
    for path in Path("/proc/net").glob("tcp*"):
        for row in path.read_text().splitlines()[1:]:
            _, local, remote, _, _, _, _, user, _, inode, *_ = row.split()
            ports = int(local[-4:], 16), int(remote[-4:], 16)
            if ports == (own[1], other[1]) and inode != "0":
                found[host_in(local), host_in(remote)] = int(user)
    # A listener on every address takes what no other does.
    wildcards = [] if other[1] else [(str(far), str(far)), ("::", "::")]
    return next((found[key] for key in [(str(near), str(far)), *wildcards] if key in found), None)


def host_in(field: str) -> str:
    """The kernel prints an address as words of 32 bits, each in the machine's byte order."""
    words = (int(field[at : at + 8], 16) for at in range(0, field.index(":"), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    return str(address_of(str(ip_address(packed))))


# Each gives the user of the socket with these two ends. A socket that its program has closed has
# no inode and is listed as root's, so it counts as missing.
Table = Callable[[End, End], int | None]
TABLES: list[Table] = [by_netlink, by_proc] if sys.platform == "linux" else []


@cache
def table() -> Table | None:
    """The first that knows a connection made for the purpose."""
    for each in TABLES:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname()) as caller,
        ):
            if each(caller.getsockname(), listener.getsockname()) == os.geteuid():
                return each
    return None


def holder_of(own: End, other: End) -> Peer:
    if not (look_up := table()):
        return Peer.UNKNOWN
    with suppress(OSError):
        if (user := look_up(own, other)) is not None:
            return Peer.OWNER if user in (0, os.geteuid()) else Peer.STRANGER
    return Peer.UNSEEN


def listener_at(host: str, port: int) -> Peer:
    return holder_of((host, port), NOWHERE[address_of(host).version])


def is_held(host: str, port: int) -> bool:
    return listener_at(host, port) in (Peer.OWNER, Peer.STRANGER)
