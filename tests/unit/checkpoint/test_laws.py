"""What passes for a summary."""

import pytest

from ctxweb.checkpoint import laws


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry, I cannot help with that.",
        "## Next Step\nI will go on reading.",
        "## Next Step\nRead.\n## Next Step\nWrite.",
        "## User Messages\nHello\n## Keyword Index\nparser.py",
        "".join(f"## {name}\n(none)\n" for name in laws.SECTIONS),
        "".join(f"## {name}\n({holds})\n" for name, holds in laws.SECTIONS.items()),
    ],
)
def test_an_apology_a_fragment_or_the_bare_form_is_no_summary(answer):
    assert not laws.is_summary(answer)


@pytest.mark.parametrize("heading", ["## {}", "**{}**", "1. {}:", "### **{}**\r"])
def test_two_headings_are_enough_however_they_are_marked(heading):
    first, second = heading.format("current work"), heading.format("Next Step")
    assert laws.is_summary(f"Here it is.\n{first}\nThe parser.\n{second}\n(none)")
