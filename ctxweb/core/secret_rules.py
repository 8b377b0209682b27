"""Where a text holds secrets: by a vendor's format, or by the setting that a value stands in.

One pass finds every rule's cue, and a rule reads a bounded stretch from there, so the cost is
linear. A text may be JSON, as a call's arguments are: quotes and line ends may be escaped.
"""

import re
from collections.abc import Callable, Iterator

from ahocorasick_rs import BytesAhoCorasick

from ctxweb.core.secret_values import (
    RUN,
    is_expression,
    is_mixed,
    is_placeholder,
    is_random,
    words_in,
)

Span = tuple[int, int]
JUDGED = 64  # characters at the start of a value

# Only how a key starts: vendors change the length, and a tool may print a key cut short.
PREFIXES = """
    sk- sk_ rk_live_ rk_test_ whsec_ AKIA ASIA ABSK AIza AQ.Ab ya29. GOCSPX- 1//0 eyJ
    ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- gldt- glrt- glptt- glcbt- gloas- ATATT ATBB BBDC-
    xoxa- xoxb- xoxc- xoxd- xoxe- xoxp- xoxr- xoxs- xapp- SG. xkeysib- mlsn. EAAA sq0atp- sq0csp-
    hf_ gsk_ xai- pplx- r8_ csk- nvapi- tgp_v1_ lsv2_ pcsk_ llx- tvly- wandb_v1_ rpa_ apify_api_
    npm_ pypi-Ag rubygems_ CLOJARS_ dckr_pat_ dckr_oat_ AKCp CCIPAT_ bkua_ pul- hvs. hvb. dp.pt.
    dp.st. ops_eyJ AGE-SECRET-KEY-1 dop_v1_ doo_v1_ dor_v1_ HRKU- vcp_ vck_ nfp_ rnd_ fm2_ cfut_
    cfat_ tskey- sbp_ sb_secret_ napi_ pscale_ mdb_sa_sk_ dapi glc_ glsa_ sntrys_ sntryu_ phx_
    NRAK- dt0c01. shpat_ shpca_ shppa_ shpss_ lin_api_ ntn_ figd_ PMAK- sgp_ SWMTKN-
""".split()  # noqa: SIM905
WEBHOOKS = ["hooks.slack.com/services/", "discord.com/api/webhooks/", "api.telegram.org/bot"]
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=\dm))"
IN_BASE64 = r"(?<=[A-Za-z0-9+/]{60})"  # such as an image, in which any prefix occurs
KEY_START = re.compile(
    rf"{WORD_START}(?!{IN_BASE64})(?=[\w.-]*?[^\W_]{{8}})(?:1//)?[\w.-]{{20,}}", re.ASCII
)
KEY = re.compile(r"[\w.+/-]*[\w-]=*", re.ASCII)
HOOK_PATH = re.compile(r"[\w/:-]{20,200}", re.ASCII)

NAME_BEFORE = re.compile(r"(?: (?i:ipa)\b|(?![nrt]\\)[\w-])*", re.ASCII)  # on the text reversed
QUOTE = r"""\\{0,3}["'`]"""
VALUE = (
    rf"(?:(?P<quote>{QUOTE})(?P<quoted>(?:(?!\\[nr])[^\n]){{0,999}}?)(?P=quote)"
    rf"|(?:{QUOTE})?(?P<bare>[^\s\"'`\\，。；]{{1,2000}}+))"
)
SETTING = re.compile(
    rf"(?P<name>[A-Za-z][\w-]{{0,40}}+|密[码钥])(?:{QUOTE})?[\]*]{{0,2}}"
    r"(?:(?P<sign>(?::[ ]?&?\w{1,12})?"  # a type
    r"[ \t]{0,40}+(?::=|=>|=(?![=~])|:(?!:)|：|是|为)(?:\*\*)?[ \t]{0,40}"
    r"|>(?=[^<\n]{1,999}</)"  # an element
    rf"|,?(?:\s|\\n){{1,60}}(?:{QUOTE})?value(?:{QUOTE})?[:=][ ]?)"  # a name, then a value
    r"|(?: \w{1,20}){0,4}? (?:is|to):? |[ \t]"  # prose, or an option
    r"|(?<=[A-Z][\"']),[ ]?(?=[\"']))"  # the next argument
    rf"(?:(?:Bearer|Basic|[Tt]oken) )?{VALUE}",
    re.ASCII,
)
NEXT_FIELD = re.compile(r"[&;,][A-Za-z_]{2,}=|</")
URL_PASSWORD = re.compile(
    r"://[^\s:/\"'\\]{0,100}+:(?!\d{1,5}[/,])(?P<bare>[^\s\"'`\\@]{1,200}+(?:@[^\s\"'`\\@/,]{1,99}+)*)@"
)
COMMAND_PASSWORD = re.compile(
    r"(?:curl\b[^\n|]{0,300}? (?:-u|--user)[ =]?\\?[\"']?[\w.@-]{1,60}:"
    r"|(?:mysql|mariadb)\w{0,6} [^\n|]{0,200}?(?<= )-p|sshpass -p ?"
    r"|redis-cli [^\n|]{0,100}?(?<= )-a |login [^\n|]{0,100}?(?<= )-p "
    rf"|(?i:identified by) (?=')){VALUE}"
)
PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----)){0,20000}+)(-----END)?")
KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{32,}")
ASSIGNED = re.compile(rf"[=:][ \t]?{VALUE}")

# These read a name as words in lower case.
PASSWORD_NAME = re.compile(r"(?:passw(?:or)?d|passphrase|secret|密码|\b(?:pass|pwd?))$")
KEY_NAME = re.compile(
    r"(?:token|密钥|\b(?:credentials?|auth|authorization|bearer|cookie)|(?:api|access|secret|private"
    r"|signing|encryption|master|account|auth|app|license|service|role|admin|subscription) ?key)$"
)
CUE_WORD = re.compile(r"\b(?:password|secret|token|key)\b")
HARMLESS_NAME = re.compile(
    r"\b(?:public|publishable|page|next|continuation|cache|idempotency|primary) (?:key|token)$"
    r"|\b(?:id|name|url|uri|endpoint|path|file|dir|hash|sha|digest|fingerprint|address|arn)$"
)
CONSTANT = re.compile(r"[A-Z]+(?:_[A-Z]+)+")
VARIABLE = re.compile(r"\w*(?:_|[a-z][A-Z])\w*|[A-Z][a-z]+")


def flat(text: str) -> bytes:
    """One byte for each character, so that a position holds for both."""
    return text.encode("ascii", "replace")


def value_of(match: re.Match[str]) -> Span:
    if match.groupdict().get("quoted") is not None:
        return match.span("quoted")
    return match.start("bare"), match.start("bare") + len(match["bare"].rstrip(".,;:)]}"))


def by_format(text: str, start: int, end: int) -> Span | None:
    if not (match := KEY_START.match(text, start, start + JUDGED)):
        return None
    body = match[0][end - start :]
    unbroken = any(len(run) >= 16 and len(set(run)) >= 4 for run in RUN.findall(body))
    if (unbroken or is_random(body)) and "xxxxx" not in body.lower():
        return next(KEY.finditer(text, start)).span()
    return None


def in_webhook(text: str, start: int, end: int) -> Span | None:
    match = HOOK_PATH.match(text, end)
    return match.span() if match and is_random(match[0]) else None


def by_name(text: str, start: int, end: int) -> Span | None:
    if not (match := SETTING.match(text, start)):
        return None
    before = NAME_BEFORE.match(text[max(start - 40, 0) : start][::-1])
    name = (before[0][::-1] if before else "") + match["name"]
    first, last = value_of(match)
    if not match["quote"] and (stop := NEXT_FIELD.search(text, first, last)):
        last = stop.start()
    value = text[first:last][:JUDGED]
    return (first, last) if is_secret_of(name, value, match) and not is_placeholder(value) else None


def is_secret_of(name: str, value: str, match: re.Match[str]) -> bool:
    """The surer the name and the sign after it, the less the value has to look like a secret."""
    phrase = " ".join(word for word in words_in(name) if not word.isdigit())
    in_shell = match["sign"] == "=" and name.isupper()
    is_code = not (match["quote"] or in_shell) and is_expression(value)
    if is_code or name in ("PASS", "PWD", "OLDPWD") or HARMLESS_NAME.search(phrase):
        return False
    is_password = PASSWORD_NAME.search(phrase)
    is_set = match["sign"] or name.startswith("--")
    if " " in value:
        is_sure = in_shell or "passphrase" in phrase or (name.isupper() and is_mixed(value))
        return bool(is_password and match["sign"] and is_sure)
    if len(value) >= 16 and is_random(value):
        in_capitals = name.isupper() and match["sign"] and CUE_WORD.search(phrase)
        return bool(is_password or KEY_NAME.search(phrase) or in_capitals)
    if not (is_password or (KEY_NAME.search(phrase) and is_set)):
        return False
    if is_mixed(value) or (is_set and is_random(value)):
        in_prose = "passw" in phrase and value[0].isalnum()
        return len(value) >= (6 if is_password else 8) and bool(is_set or in_prose)
    # What is left has no digit, so it may as well be a word or a name.
    if not value.isascii() or CONSTANT.fullmatch(value) or not is_set:
        return False
    if in_shell:
        return len(value) >= (4 if is_password else 12)
    if not is_password or phrase in ("pass", "pw", "pwd") or "passw" in value.lower():
        return False
    if match["quote"]:
        return len(value) >= 6
    ends_line = match.string[match.end() : match.end() + 1] in "\r\n\\" and match["bare"] == value
    return len(value) >= (6 if ends_line else 12) and not VARIABLE.fullmatch(value)


def after(pattern: re.Pattern[str]) -> Callable[[str, int, int], Span | None]:
    def rule(text: str, start: int, end: int) -> Span | None:
        if not (match := pattern.match(text, start)):
            return None
        first, last = value_of(match)
        return None if is_placeholder(text[first:last]) else (first, last)

    return rule


def private_key(text: str, start: int, end: int) -> Span | None:
    match = PRIVATE_KEY.match(text, start)
    if not match or "-----BEGIN" not in text[max(start - 30, 0) : start]:
        return None
    first = last = match.start(1)
    for line in KEY_LINE.finditer(text, *match.span(1)):
        if line.start() - last > 150:
            break
        last = line.end()
    if last == first:
        return None
    return first, match.end(1) if match[2] and match.end(1) - last < 150 else last


RULES = [
    (cue, rule)
    for cues, rule in (
        (PREFIXES, by_format),
        (WEBHOOKS, in_webhook),
        ("pass pw secret token key credential auth bearer cookie".split(), by_name),  # noqa: SIM905
        (["://"], after(URL_PASSWORD)),
        (["curl ", "mysql", "mariadb", "sshpass", "redis-cli", "login "], after(COMMAND_PASSWORD)),
        (["identified by"], after(COMMAND_PASSWORD)),
        (["PRIVATE KEY"], private_key),
    )
    for cue in cues
]
CUES = BytesAhoCorasick([flat(cue).lower() for cue, _ in RULES])
CHINESE_CUES = re.compile("密[码钥]")


def spans_in(text: str) -> Iterator[Span]:
    """They may overlap."""
    reached: dict[object, int] = {}
    for index, start, end in CUES.find_matches_as_indexes(flat(text).lower(), overlapping=True):
        cue, rule = RULES[index]
        if start < reached.get(rule, 0) or (rule is by_format and text[start:end] != cue):
            continue
        if span := rule(text, start, end):
            reached[rule] = span[1]
            yield span
    if not text.isascii():
        yield from filter(None, (by_name(text, *m.span()) for m in CHINESE_CUES.finditer(text)))


def values_in_secret_file(text: str) -> Iterator[str]:
    """There, any random value is a secret, whatever its name."""
    for match in ASSIGNED.finditer(text):
        value = text[slice(*value_of(match))]
        yield from filter(is_random, RUN.findall(value) if "://" in value else [value])
