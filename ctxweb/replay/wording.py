"""A report in words, for the command and for the page."""

from ctxweb.core.phrases import joined, phrase
from ctxweb.replay.model_facts import USUAL_PRICE, USUAL_WINDOW
from ctxweb.replay.policies import CURRENT, NO_MODEL, STOCK
from ctxweb.replay.report import Report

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
    "ladder": phrase("the default tiers, each at its ratio"),
    "economy": phrase("tiers that fold earlier"),
    "by-price": phrase("the default: a fold when it is worth its price"),
    NO_MODEL: phrase("by price, without summaries"),
    CURRENT: phrase("as they were when the replay began"),
}


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"


def verdict(report: Report) -> str:
    name = report.recommended
    if name == STOCK:
        return why_not(report)
    score, stock = report.scores[name], report.scores[STOCK]
    gain = phrase(
        "{amount} ({percent}%) less than stock (look-ups: {mine:,} against {theirs:,})",
        amount=dollars(stock.cost - score.cost),
        percent=round(100 * (1 - report.ratio(name))),
        mine=score.look_ups,
        theirs=stock.look_ups,
    )
    if name == CURRENT:
        return phrase("Keep the current settings, which would have cost {gain}.", gain=gain)
    return phrase(
        "Recommended: {policy}, which would have cost {gain}.", policy=LABELS[name], gain=gain
    )


def why_not(report: Report) -> str:
    if not any(each.folds for each in report.scores.values()):
        return phrase("ctxweb would not have helped: these conversations are too short to fold.")
    return phrase("ctxweb would not have helped: no policy with summaries is cheaper than stock.")


def check(report: Report) -> str:
    """What lets the reader judge the estimate."""
    logged = report.logged
    if not logged.steps:
        return phrase("No usage is on record, so the estimate cannot be checked against any.")
    return phrase(
        "The usage on record, for {some:,} of {steps:,} steps, comes to {input}, and {output} for "
        "the agent's own output.",
        some=logged.steps,
        steps=report.steps,
        input=dollars(logged.input_cost),
        output=dollars(logged.output_cost),
    )


def caveats(report: Report) -> list[str]:
    said = [phrase("These are estimates at list prices, and do not show whether tasks succeed.")]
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
    return said


def names(models: set[str]) -> str:
    return joined([model[:100] or phrase("an unnamed model") for model in sorted(models)])
