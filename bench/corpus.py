"""The README's table, from public logs of real sessions: python -m bench.corpus CLONE...

Each CLONE is one of the repositories in `COMMITS`, which keep their agents' logs on a branch:

    git clone --bare --single-branch -b entire/checkpoints/v1 https://github.com/entireio/cli

The policy was tuned on one half of the sessions, and is judged on the other. The exit status says
whether the defaults met their targets. The logs hold people's names, so publish none of them.
"""

import json
import subprocess
import sys
import zlib
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from ctxweb.core.config import Settings
from ctxweb.replay import policies, run
from ctxweb.replay.compare import Options
from ctxweb.replay.report import Costs, Report, Spread

COMMITS = {  # the branches grow, so the figures are those of these commits
    "entireio/cli": "394f81fab87f71aa8938d91ff7a067c524ff344b",
    "entireio/git-sync": "8e24a4e9214edf84e753675e5c3ebe0f60e15264",
    "EntityProcess/agentv": "47dca0eea369e545808f72dd9473c846f66dd79f",
}
HALVES = ("tune", "judge")
SIZES = range(200_000, 4 * 2**20)  # bytes of a log
LARGE_WINDOW = 1_000_000
DEFAULT = policies.name_of(Settings())


@dataclass(frozen=True)
class Clone:
    folder: Path

    def git(self, *arguments: str) -> bytes:
        """Empty if the clone lacks what is asked for."""
        command = ["git", "-C", str(self.folder), *arguments]
        return subprocess.run(command, capture_output=True, check=False).stdout

    def logs(self, half: str) -> Iterator[tuple[str, bytes]]:
        """A session is saved again at each of its commits, so only its longest copy counts."""
        commit = next((each for each in COMMITS.values() if self.git("cat-file", "-t", each)), "")
        if not commit:
            sys.exit(f"{self.folder} is no clone of the logs of {' or '.join(COMMITS)}")
        longest: dict[str, tuple[int, str]] = {}
        for size, path in self.sized_logs(commit):
            about = self.git("cat-file", "blob", f"{commit}:{path.with_name('metadata.json')}")
            session = json.loads(about or "{}").get("session_id")
            if session and HALVES[zlib.crc32(session.encode()) & 1] == half:
                longest[session] = max(longest.get(session, (0, "")), (size, str(path)))
        for _, name in longest.values():
            yield name.replace("/", ""), self.git("cat-file", "blob", f"{commit}:{name}")

    def sized_logs(self, commit: str) -> Iterator[tuple[int, PurePosixPath]]:
        for entry in self.git("ls-tree", "-r", "--long", commit).decode().splitlines():
            about, _, name = entry.partition("\t")
            size, path = about.split()[-1], PurePosixPath(name)
            if path.name == "full.jsonl" and size.isdigit() and int(size) in SIZES:
                yield int(size), path


def row(label: str, conversations: list[Costs], policy: str) -> str:
    mine, stock = (
        sum(each.by_policy[name] for each in conversations) for name in (policy, policies.STOCK)
    )
    spread, count = Spread.of(conversations, policy), len(conversations)
    figures = f"{mine / stock:.2f} | {spread.median:.2f} | {spread.dearer / count:.1%}"
    return f"| {label} | {count} | {figures} | {spread.worst:.2f} |"


def table(report: Report, policy: str) -> Iterator[str]:
    every = list(report.costs.values())
    groups = {
        "About 200k": [each for each in every if each.window < LARGE_WINDOW],
        "1M": [each for each in every if each.window >= LARGE_WINDOW],
        "All": every,
    }
    yield f"\n{policy}\n| Window | Sessions | Total | Median session | Over 1.05 | Worst |"
    yield "|---|--:|--:|--:|--:|--:|"
    yield from (row(label, group, policy) for label, group in groups.items() if group)


def targets(report: Report) -> dict[str, tuple[float, float]]:
    """Each figure of the defaults, with the most that it may be."""
    mine, stock = report.scores[DEFAULT], report.scores[policies.STOCK]
    spread = report.spread(DEFAULT)
    return {
        "cost over stock's": (report.ratio(DEFAULT), 0.75),
        "share of sessions over 1.05": (spread.dearer / report.conversations, 0.03),
        "worst session": (spread.worst, 1.12),
        "share of edit targets lost": (1 - mine.edit_targets.value, 0.015),
        "look-ups over stock's": (mine.look_ups / max(stock.look_ups, 1), 0.4),
        "stock's distance from the bills": (abs(stock.cost / report.logged.input_cost - 1), 0.1),
    }


def main() -> bool:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--half", choices=HALVES, default="judge")
    parser.add_argument("--extract", type=Path, metavar="FOLDER", help="only write the logs there")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = given.extract or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for clone in given.clones:
            for name, log in Clone(clone).logs(given.half):
                (folder / name).write_bytes(log)
        if given.extract:
            return False
        report = run.of_logs(sorted(folder.iterdir()), Options(Settings()), lambda *_: None)
    for policy in policies.CHOICES:
        print(*table(report, policy), sep="\n")
    print(f"\n{report.conversations} sessions, {report.steps:,} steps")
    for name, score in report.scores.items():
        kept = ", ".join(f"{share.value:.3f}" for share in score.shares)
        print(f"{name}: {score.look_ups} look-ups; details, edit targets, words: {kept}")
    found = targets(report)
    for name, (figure, limit) in found.items():
        print(f"{name}: {figure:.3f} ({'OVER' if figure > limit else 'limit'} {limit})")
    return any(figure > limit for figure, limit in found.values())


if __name__ == "__main__":
    sys.exit(main())
