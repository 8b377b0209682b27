"""A report in words, for the command and for the page."""

from ctxweb.core.phrases import joined, phrase
from ctxweb.replay.policies import CURRENT, NO_MODEL, STOCK
from ctxweb.replay.report import WORTH_A_CHANGE, Report
from ctxweb.replay.terms import USUAL_PRICE, USUAL_WINDOW

LABELS = {
    STOCK: phrase("Stock"),
    "ladder": phrase("Ladder"),
    "economy": phrase("Economy"),
    "by-price": phrase("By price"),
    NO_MODEL: phrase("Model-free"),
    CURRENT: phrase("Current settings"),
}
MEANINGS = {
    STOCK: phrase("the agent alone, summarising when nearly full"),
    "ladder": phrase("the default tiers"),
    "economy": phrase("tiers that fold earlier"),
    "by-price": phrase("the default tiers, and a fold whenever it pays"),
    NO_MODEL: phrase("by price, without summaries"),
    CURRENT: phrase("as they were when the replay began"),
}


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"


def verdict(report: Report) -> list[str]:
    name = report.recommended
    score, stock = report.scores[name], report.scores[STOCK]
    if not any(each.folds for each in report.scores.values()):
        return [phrase("These conversations are too short to fold, so no policy changes anything.")]
    percent = round(100 * abs(1 - report.ratio(name)))
    amount = dollars(abs(stock.cost - score.cost))
    if not percent:
        cost = phrase("about the same as stock")
    elif score.cost < stock.cost:
        cost = phrase("{amount} ({percent}%) less than stock", amount=amount, percent=percent)
    else:
        cost = phrase("{amount} ({percent}%) more than stock", amount=amount, percent=percent)
    said = [
        phrase("Keep the current settings.")
        if name == CURRENT
        else phrase("Recommended: {policy}.", policy=LABELS[name]),
        phrase(
            "That would have cost {cost}. Look-ups: {mine:,}, against stock's {theirs:,}.",
            cost=cost,
            mine=score.look_ups,
            theirs=stock.look_ups,
        ),
    ]
    gain = report.ratio(name) - report.ratio(NO_MODEL)
    if gain >= WORTH_A_CHANGE and report.keeps_enough(NO_MODEL):
        said.append(phrase("Model-free is cheaper, but gives up what a summary would keep."))
    return said


def check(report: Report) -> str:
    """What lets the reader judge the estimate."""
    logged = report.logged
    if not logged.steps:
        return phrase("No usage is on record, so the estimate cannot be checked against any.")
    return phrase(
        "The usage on record, for {some:,} of {steps:,} steps, comes to {input} for input, beside "
        "{stock} for the simulated stock. The agent's own output adds {output} under every policy.",
        some=logged.steps,
        steps=report.steps,
        input=dollars(logged.input_cost),
        stock=dollars(report.scores[STOCK].cost),
        output=dollars(logged.output_cost),
    )


def caveats(report: Report) -> list[str]:
    said = [
        phrase(
            "Costs are estimates at list prices, and no bill under a subscription. They cover all "
            "input, summaries and look-ups, but not the agent's own output."
        ),
        phrase(
            "No model is called. Summaries hold no facts here, so real ones would keep more, "
            "also for stock. A replay cannot show whether a task would have succeeded."
        ),
    ]
    if report.prices_assumed:
        said.append(
            phrase(
                "No price is known for {models}, so {input} a million input tokens is assumed.",
                models=names(report.prices_assumed),
                input=dollars(USUAL_PRICE.input),
            )
        )
    if report.windows_assumed:
        said.append(
            phrase(
                "No window is known for {models}, so at least {size:,} tokens are assumed.",
                models=names(report.windows_assumed),
                size=USUAL_WINDOW,
            )
        )
    if report.in_parts:
        said.append(
            phrase(
                "Conversations so long that they were played in parts: {count:,}.",
                count=report.in_parts,
            )
        )
    return said


def names(models: set[str]) -> str:
    return joined([model[:100] or phrase("an unnamed model") for model in sorted(models)])
