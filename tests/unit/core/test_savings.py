"""The baseline of "Saved"."""

import pytest

from ctxweb.core import savings
from ctxweb.core.window import Source, Window


@pytest.mark.parametrize(
    ("ceiling", "compacts_at"), [(0, 160_000), (167_000, 167_000), (244_800, 160_000)]
)
def test_stock_compacts_at_four_fifths_of_the_window_or_where_the_agent_does(ceiling, compacts_at):
    room = savings.stock_room(Window(200_000, Source.SETTINGS, ceiling=ceiling), 0)

    def calls_after(last_prompt):
        sizes = savings.Sizes(last_prompt + 1_000, 10_000, 1_000, room)
        return len(savings.stock_step(sizes, 0, warm=True)[0])

    assert (calls_after(compacts_at - 1), calls_after(compacts_at)) == (1, 2)
