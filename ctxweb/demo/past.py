"""Six weeks of simulated sessions before the demo's start, for the Usage page to show.

A prompt grows at random and is folded at the demo's tiers. The prices and the estimate of the
savings are the real ones.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from random import Random

from django.db import transaction
from django.utils import timezone

from ctxweb.core import prices, savings
from ctxweb.core.figures import Figures
from ctxweb.core.misses import Cause, Misses
from ctxweb.core.usage import Usage
from ctxweb.demo.agents import PROVIDER
from ctxweb.demo.provider import PRIMARY
from ctxweb.demo.stage import TIERS, WINDOW
from ctxweb.demo.stories import SCRIPT, Story
from ctxweb.store import bills, settings
from ctxweb.store.models import Tally

DAYS = 42
FIXED, CHECKPOINT, SUMMARY = 12_000, 12_000, 1_500  # tokens
PAUSES = 0.06  # the share of the strides that begin with one
STRIDE = 10  # one step is worked out for so many, to keep the start quick


@transaction.atomic
def simulate() -> None:
    if PROVIDER not in settings.load().settings.providers or Tally.objects.exists():
        return  # these are somebody's real data
    random, now = Random(0), timezone.now()
    stories = [story for story in SCRIPT.stories if not (story.parent or story.source)]
    for at in (now - timedelta(days=days) for days in range(DAYS, 0, -1)):
        count = random.randint(0, 1) if at.weekday() > 4 else random.randint(2, len(stories))
        for story in random.sample(stories, count):
            for model, figures, miss in session(story, random):
                is_own = not figures.steps
                payer = bills.Payer(story.workspace, story.agent, PROVIDER, model, is_own)
                bills.tally(payer, figures, at, miss)


def session(
    story: Story, random: Random
) -> Iterator[tuple[str, Figures, tuple[Cause, Misses] | None]]:
    """Each summary call and each step that misses the cache, and then the sum of the others."""
    tariff, tiers = prices.Tariff("", story.model), list(TIERS)
    growth, output = random.randint(600, 1_100), random.randint(250, 500)
    total, prompt, unedited, folded = Figures(), FIXED, FIXED, 0
    for _ in range(random.randint(8, 18)):
        prompt, unedited = prompt + STRIDE * growth, unedited + STRIDE * growth
        rewritten = 0
        if prompt >= tiers[0].ratio * WINDOW:
            tier = tiers.pop(0) if len(tiers) > 1 else tiers[0]
            rewritten = CHECKPOINT + round(tier.retain_ratio * WINDOW)
            head = Usage(prompt - rewritten, output=SUMMARY)
            summary = Figures.of_call(head, prices.Tariff("", PRIMARY), stock=[])
            yield PRIMARY, replace(summary, summary_cost=summary.cost), None
            prompt = FIXED + rewritten
        sizes = savings.Sizes(unedited, FIXED, growth, WINDOW)
        cause = Cause.PAUSE if random.random() < PAUSES else Cause.FOLD
        lost = prompt - FIXED - growth if rewritten or cause is Cause.PAUSE else 0
        for missed, times in ((lost, 1), (0, STRIDE - 1)):
            is_cold, new = missed and cause is Cause.PAUSE, missed + growth
            found = savings.Found(FIXED, None if is_cold else growth, story.agent == "claude")
            usage = Usage(prompt, prompt - new, new * found.writes, output)
            stock, folded = savings.stock_calls(usage, sizes, found, folded)
            step = replace(Figures.of_call(usage, tariff, stock), steps=1)
            if missed:
                yield story.model, step, (cause, Misses.of_call(missed, usage, tariff))
            else:
                total = sum([step] * times, total)
    yield story.model, total, None
