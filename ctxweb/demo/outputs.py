"""Made-up files and command output, long enough to fill a real window."""

from random import Random

VERBS = ("load", "validate", "create", "update", "merge", "archive", "export", "close", "restore")
CASES = ("when_empty", "twice", "in_bulk", "without_owner", "after_timeout", "keeps_order")
FUNCTION = '''
def {verb}_{noun}(account: Account, {noun}_id: int, *, dry_run: bool = False) -> {model}:
    """{Verb} one {noun} of an account, with its {other} rows."""
    {noun} = {model}.objects.select_related("{other}").get(account=account, pk={noun}_id)
    if {noun}.state not in ALLOWED_STATES["{verb}"]:
        raise InvalidState(f"cannot {verb} {noun} {{{noun}_id}} while it is {{{noun}.state}}")
    for {other} in {noun}.{other}_set.filter(archived_at=None).order_by("created_at"):
        check_{other}({other}, strict=not dry_run)
    if not dry_run:
        {noun}.save(update_fields=["state", "updated_at"])
        audit.record(account, "{noun}.{verb}", {noun}_id)
    return {noun}
'''
TEST = """
def test_{verb}_{noun}_{case}(account, {noun}_factory, {other}_factory):
    {noun} = {noun}_factory(account=account, {other}_set={other}_factory.batch({count}))
    result = {verb}_{noun}(account, {noun}.pk)
    assert result.{other}_set.count() == {count}
    assert audit.last(account).action == "{noun}.{verb}"
"""


class Repository:
    def __init__(self, package: str, nouns: list[str], seed: str) -> None:
        self.package, self.nouns, self.random = package, nouns, Random(seed)

    def fill(self, template: str, fewest: int, most: int) -> list[str]:
        filled = []
        for _ in range(self.random.randint(fewest, most)):
            verb, (noun, other) = self.random.choice(VERBS), self.random.sample(self.nouns, 2)
            words = {
                **{"verb": verb, "Verb": verb.title(), "noun": noun, "other": other},
                **{"model": noun.title().replace("_", ""), "case": self.random.choice(CASES)},
                **{"count": self.random.randint(2, 90), "package": self.package},
            }
            filled.append(template.format(commit=self.random.randbytes(5).hex(), **words))
        return filled

    def callers(self, function: str, path: str) -> str:
        call = (
            "{package}/{noun}_{verb}.py:{count}:    result = " + function + "({noun}.{other}_set)"
        )
        return "\n".join([f"{path}:8:def {function}(", *sorted(self.fill(call, 15, 50))])

    def module(self, function: str, body: str) -> str:
        imports = f"from {self.package} import audit\nfrom {self.package}.models import Account\n"
        suspect = f"\ndef {function}(*args, **options):\n    {body}\n"
        return numbered("\n".join([imports, suspect, *self.fill(FUNCTION, 25, 60)]))

    def excerpt(self) -> str:
        return numbered("\n".join(self.fill(FUNCTION, 1, 3)))

    def tests(self, function: str) -> str:
        imports = f"import pytest\n\nfrom {self.package} import audit, {function}\n"
        return numbered("\n".join([imports, *self.fill(TEST, 30, 70)]))

    def history(self, path: str) -> str:
        entry = "{commit} {Verb} each {noun} with its {other}\n " + path + " | {count} ++--"
        return "\n".join(self.fill(entry, 15, 45))

    def test_run(self, failing: str, path: str, error: str) -> str:
        rows = sorted(
            self.fill("tests/test_{noun}.py::test_{verb}_{other}_{case} PASSED", 380, 420)
        )
        passed = len(rows)
        rows.insert(passed // 2, f"{failing} FAILED")
        report = ["", "=== FAILURES ===", f"{path}:6: {error}", f"1 failed, {passed} passed"]
        return "\n".join([f"collected {passed + 1} items", "", *rows, *report])

    def passing_run(self) -> str:
        return "\n".join([*["." * 72] * 5, f"all passed in {self.random.uniform(6, 9):.2f}s"])


def numbered(text: str) -> str:
    return "\n".join(f"{number:>4}\t{line}" for number, line in enumerate(text.splitlines(), 1))
