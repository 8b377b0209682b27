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
from ctxweb.core.usage import Usage
from ctxweb.demo.agents import PROVIDER
from ctxweb.demo.provider import PRIMARY
from ctxweb.demo.stage import TIERS, WINDOW
from ctxweb.demo.stories import SCRIPT, Story
from ctxweb.store import bills, settings
from ctxweb.store.models import Tally

DAYS = 42
FIXED, CHECKPOINT, SUMMARY = 12_000, 12_000, 1_500  # tokens
STRIDE = 10  # one step is worked out for so many, to keep the start quick


@transaction.atomic
def simulate() -> None:
    if PROVIDER not in settings.load().settings.providers or Tally.objects.exists():
        return  # these are somebody's real data
    random, now = Random(0), timezone.now()
    stories = [story for story in SCRIPT.stories if not story.parent]
    for at in (now - timedelta(days=days) for days in range(DAYS, 0, -1)):
        count = random.randint(0, 1) if at.weekday() > 4 else random.randint(2, len(stories))
        for story in random.sample(stories, count):
            for model, figures in session(story, random):
                is_own = not figures.steps
                payer = bills.Payer(story.workspace, story.agent, PROVIDER, model, is_own)
                bills.tally(payer, figures, at)


def session(story: Story, random: Random) -> Iterator[tuple[str, Figures]]:
    """Each summary call, and then the sum of the steps."""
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
            yield PRIMARY, replace(summary, summary_cost=summary.cost)
            prompt = FIXED + rewritten
        sizes = savings.Sizes(unedited, FIXED, growth, WINDOW)
        for new, times in ((rewritten or growth, 1), (growth, STRIDE - 1)):
            usage = Usage(prompt, prompt - new, new * (story.agent == "claude"), output)
            stock, folded = savings.stock_calls(usage, sizes, folded)
            step = replace(Figures.of_call(usage, tariff, stock), steps=1)
            total = sum([step] * times, total)
    yield story.model, total
