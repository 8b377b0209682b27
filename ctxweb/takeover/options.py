"""The options that `run`, `connect` and other commands share."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction

from ctxweb import agents
from ctxweb.core import config
from ctxweb.takeover.routing import DEFAULT_URL

AGENT_NAMES = [agent.name for agent in agents.KNOWN]


def add_to(parser: ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.add_argument(
        "--provider",
        default="",
        metavar="NAME",
        help="send requests to this provider (default: where the agent sent them before)",
    )
    add_address_to(parser)
    parser.add_argument(
        "--status-line",
        action=BooleanOptionalAction,
        help="show pressure and cost in Claude Code, unless it has a status line of your own",
    )
    parser.add_argument("agent", choices=AGENT_NAMES, metavar="AGENT", help=", ".join(AGENT_NAMES))


def add_address_to(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--url", type=url, default=DEFAULT_URL, help=f"ctxweb's (default: {DEFAULT_URL})")
    add("--port", type=port, dest="url", metavar="PORT", help="on this machine")


def url(text: str) -> str:
    try:
        return config.base_url(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def port(text: str) -> str:
    if not 0 < int(text) < 65536:
        raise ArgumentTypeError("must be from 1 to 65535")
    return f"http://127.0.0.1:{int(text)}"
