"""The programs that are known to change no file's text. Any other may have changed any file."""

import re
from collections.abc import Sequence
from itertools import dropwhile

WHATEVER_THE_ARGUMENTS = re.compile(
    r":|\[|basename|cat|cd|chmod|cmp|column|comm|cut|date|df|diff|dirname|du|echo|[ef]?grep|false"
    r"|file|head|id|jq|ls|lsof|md5(?:sum)?|mkdir|nl|od|pgrep|printenv|printf|ps|pwd|readlink"
    r"|realpath|rev|rg|rmdir|seq|set|sha\d*sum|sleep|stat|tac|tail|test|touch|tr|true|type|uname"
    r"|wc|which|whoami|dir|findstr|hexdump|strings|(?:Get|Select)-\w+|Test-Path"
)
# Each of these writes a file, or runs another program, only with such arguments.
UNLESS = {
    "awk": re.compile(r"[>|]|system|(?:^| )-[if]"),
    "curl": re.compile(r"(?:^| )(?:-[a-zA-Z]{0,9}[oOKDc]|--(?:output|remote|config|dump))"),
    "env": re.compile(r"."),
    "fd": re.compile(r"(?:^| )(?:-[a-zA-Z]{0,9}[xX]|--exec)"),
    "find": re.compile(r"(?:^| )-(?:delete|exec|ok|fprint|fls)"),
    "sed": re.compile(r"(?:^| )(?:-[a-zA-Z]{0,9}[if]|--[if])|(?<![a-zA-Z-])[gpiI]?[wWe](?: |$)"),
    "sort": re.compile(r"(?:^| )(?:-[a-zA-Z]{0,9}o|--output)"),
    "tree": re.compile(r"(?:^| )-o"),
    "uniq": re.compile(r"(?:^| )[^-]"),
}
# Not `git commit`, whose hooks often run a formatter.
ONLY_WITH = {
    "command": re.compile(r"-v "),
    "ctxweb": re.compile(r"(?:recall|sessions|status|usage)\b"),
    "gh": re.compile(r"api |search |\w+ (?:checks|comment|create|diff|edit|list|status|view)\b"),
    "git": re.compile(
        r"(?:-[Cc] \S++ |--no-pager )*+(?!.*--output)"
        r"(?:(?:add|blame|branch|cat-file|check-ignore|describe|diff|diff-tree|fetch|grep|log"
        r"|ls-files|ls-remote|ls-tree|merge-base|push|reflog|remote|rev-list|rev-parse|shortlog"
        r"|show|show-ref|status|tag|stash list|stash show|worktree list)(?: |$)"
        r"|(?:checkout -b|switch -c) \S+$)"
    ),
    "go": re.compile(r"(?:doc|env|list|version|vet)\b"),
}


def only_looks(words: Sequence[str]) -> bool:
    name = words[0].removeprefix("/usr").removeprefix("/bin/") if words else "echo"
    arguments = list(words[1:])
    if arguments == ["--version"] and "/" not in name:
        return True
    if name == "xargs":
        inner = list(dropwhile(lambda word: word[:1] in "-{" or word.isdigit(), arguments))
        return "xargs" not in inner and only_looks(inner)
    if name == "find" and arguments.count("-exec") == 1:
        at = arguments.index("-exec")
        if not only_looks(arguments[at + 1 :]):
            return False
        del arguments[at]
    if name in UNLESS:
        return not UNLESS[name].search(" ".join(arguments))
    if name in ONLY_WITH:
        return bool(ONLY_WITH[name].match(" ".join(arguments)))
    return bool(WHATEVER_THE_ARGUMENTS.fullmatch(name))
