"""What `doctor` and `status` report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from django.core.management.base import BaseCommand


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "problem"]
    text: str
    remedy: str = ""


def show(findings: Iterable[Finding], command: BaseCommand) -> int:
    """Returns the number of problems."""
    style, output, problems = command.style, command.stdout, 0
    styles = {"ok": style.SUCCESS, "note": style.WARNING, "problem": style.ERROR}
    for finding in findings:
        problems += finding.level == "problem"
        output.write(styles[finding.level](f"{finding.level:9}") + one_line(finding.text))
        if finding.remedy:
            output.write(" " * 9 + one_line(finding.remedy))
    output.flush()
    return problems


def one_line(text: str) -> str:
    """A provider's error or a model's name must not steer the terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))
