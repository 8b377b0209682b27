import json

import pytest

from ctxweb.checkpoint import index
from ctxweb.checkpoint.keywords import terms_in
from ctxweb.core import tokens
from ctxweb.core.messages import Kind, Message, Part, Role


def build(folded, visible, budget):
    return index.build(folded, visible, budget, "", changing_calls={"c"})


def step(result="", tool="read", **arguments):
    call = Part(Kind.CALL, json.dumps(arguments), "c", tool)
    return [Message(Role.ASSISTANT, (call,)), Message(Role.USER, (Part(Kind.RESULT, result, "c"),))]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("See src/a_b.py, then run it with --dry-run.", ["src/a_b.py", "--dry-run"]),
        ("if self.eof: match(r'[_a-z]+', self.row_count)", ["self.row_count"]),
        ("A KeyError in v2.10.1 at 9fceb02.", ["KeyError", "v2.10.1", "9fceb02"]),
        ("请修改src/tax.py里的parse_row", ["请修改", "src/tax.py", "里的", "parse_row"]),
        (r"C:\temp\new\ledger.cs", [r"C:\temp\new\ledger.cs"]),
        ("lib/tax.go-41-\treturn rateOf\n</result>", ["lib/tax.go", "rateOf"]),
        (r'"\nTotalDue \u00d7 200_000"', ["TotalDue", "200_000"]),
        ("Plain words, e.g. these, at 12:30 on 2031-01-02.", []),
    ],
)
def test_exact_names_are_told_from_prose(text, names):
    assert terms_in(text) == names


def test_names_stand_with_their_file_and_the_rest_by_kind():
    folded = [
        *step("def add_tax(): TAX_RATE", path="billing/tax.py"),
        *step("", "edit", path="billing/total.py", new="round_cents"),
        *step("billing/old.py:7: legacy_sum()", "grep", pattern="sum"),
        *step("It creates/updates rows: DriftError, MAX_ROWS", "bash", command="make check"),
    ]
    assert build(folded, [], 1_000).splitlines()[1:] == [
        *("### Files edited", "- billing/total.py: round_cents"),
        *("### Files read or searched", "- billing/tax.py: add_tax TAX_RATE"),
        *("### Files found by searches", "- billing/old.py: legacy_sum"),
        *("### Commands run", "- `make check`"),
        *("### Error names", "DriftError"),
        *("### Constants and variables", "MAX_ROWS"),
    ]


def test_a_small_budget_goes_to_what_the_agent_used_then_to_what_is_recent():
    folded = step("", "bash", command="echo used_by_the_agent")
    for number in range(100):
        folded += step(f"passed_by_{number}", "bash", command="ls")
    text = build(folded, ["passed_by_99"], 200)

    assert tokens.count(text) <= 200
    assert {"used_by_the_agent", "passed_by_98"} <= set(text.split())
    assert {"passed_by_1", "passed_by_99"}.isdisjoint(text.split())


def test_recurring_words_of_any_script_are_kept():
    text = build(step("发票金额 счётчик") + step("发票金额 счётчик один"), [], 500)
    assert text.endswith("### Recurring words\nсчётчик 发票金额")
