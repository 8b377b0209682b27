"""A compaction from its start to its checkpoint: where it cuts, and whether it is worth a call."""

from dataclasses import replace

from ctxweb.checkpoint import budgets
from ctxweb.checkpoint.compose import compose
from ctxweb.checkpoint.sources import Sources, restored
from ctxweb.core import cut, ladder
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint
from ctxweb.core.history import START
from ctxweb.core.phrases import phrase
from ctxweb.core.savings import SUMMARY_TOKENS
from ctxweb.gate import skills
from ctxweb.policy import notes, pins
from ctxweb.policy.actions import Summarise
from ctxweb.policy.decision import Decision
from ctxweb.policy.events import Claimed, Failed, Written
from ctxweb.policy.state import Job, Stage, Trigger

ASSUMED_PRESSURE = 0.5  # while the window is unknown
SMALLEST_ASSUMED_ROOM = 32_000
WORTH_A_CALL = 0.05  # of the room: a checkpoint would take up most of what a smaller fold frees
SMALLEST_FOLD = 600  # tokens: a checkpoint's preamble, headings and shortest summary
NEXT_TO_NOTHING = 0.25  # of the prompt
UNASKED = (Trigger.TIER, Trigger.STOCK, Trigger.GROWTH)


def by_hand(decision: Decision, trigger: Trigger) -> Job:
    """At the next tier's law, whatever the pressure."""
    tiers = decision.conditions.settings.rich_indexing.ladder
    assumed = max(round(decision.occupancy / ASSUMED_PRESSURE), SMALLEST_ASSUMED_ROOM)
    tier = tiers[ladder.next_tier(tiers, decision.state.pointer)]
    return decision.new_job(trigger, tier, decision.conditions.room or assumed)


def ordered(decision: Decision) -> None:
    if not decision.state.pending:
        decision.start(by_hand(decision, Trigger.MANUAL))


def claimed(decision: Decision, event: Claimed) -> None:
    job, history = event.job, decision.history
    if job.basis not in history:
        return decision.drop(job, phrase("The history had moved on before it began."))
    base, fold = decision.checkpoint, fold_for(decision, job)
    if event.redone:
        redone, before = event.redone
        base = before if before.cut in history else Checkpoint()
        fold = Fold.of(redone, history) if redone.cut in history else None
    if fold is None or fold.cut <= history.tail_start(base.summarised):
        decision.drop(job, phrase("There was too little to fold."))
        return cool_down_after(decision, job)
    plan = planned(decision, fold, base)
    job = replace(job, base_id=base.id, fold=fold, checkpoint=plan)
    if decision.conditions.may_summarise:
        return decision.actions.append(Summarise(job, base))
    return finish(decision, job)


def written(decision: Decision, event: Written) -> None:
    plan = event.job.checkpoint
    plan = replace(plan, summary=event.summary, summary_depth=plan.cut.depth)
    decision.learn(unused=decision.state.habits.unused + 1, trial=START)
    # New tiers may have been saved meanwhile, which moves the stored job's pointer.
    stored = next((job for job in decision.state.jobs if job.id == event.job.id), event.job)
    job = replace(event.job, checkpoint=plan, route=event.route, tier_pointer=stored.tier_pointer)
    finish(decision, job)


def finish(decision: Decision, job: Job) -> None:
    job = built(decision, job, job.checkpoint)
    after = decision.view.size(pins.under(decision, job.checkpoint)).total
    occupancies = decision.occupancy, decision.state.meter.occupancy(after)
    decision.keep(
        replace(job, stage=Stage.READY, tokens_before=occupancies[0], tokens_after=occupancies[1])
    )
    decision.update(pointer=job.tier_pointer)


def failed(decision: Decision, event: Failed) -> None:
    decision.drop(event.job, event.reason, failed=True)
    cool_down_after(decision, event.job)


def cool_down_after(decision: Decision, job: Job) -> None:
    if job.trigger in UNASKED:
        decision.cool_down()


def fold_for(decision: Decision, job: Job) -> Fold | None:
    """None: there is nothing to gain."""
    history, base, room = decision.history, decision.fold, decision.own_count(job.room)
    keep = round(job.retain_ratio * room)
    if job.trigger is Trigger.OVERFLOW:
        return cut.squeeze(history, base, keep, job.budget, room)
    least = max(SMALLEST_FOLD, round(min(room, budgets.LARGEST_ROOM) * WORTH_A_CALL))
    if job.trigger is Trigger.MANUAL:  # the user wants it smaller, however small it is
        keep = min(keep, history.tokens_between(base.cut, len(history)) // 2)
        least = SMALLEST_FOLD
    elif decision.conditions.by_price:
        least = max(least, worth_a_summary(decision))
    fold = cut.plan(history, base, keep)
    return fold if fold and cut.foldable(history, base.cut, fold.cut) >= least else None


def worth_a_summary(decision: Decision) -> int:
    """A smaller fold takes less away than its summary may bring in, or a mere bit of the prompt."""
    return min(SUMMARY_TOKENS, round(decision.size.total * NEXT_TO_NOTHING))


def planned(decision: Decision, fold: Fold, base: Checkpoint) -> Checkpoint:
    """A checkpoint without its text, with the last summary that a model wrote."""
    history = decision.history
    return Checkpoint(
        cut=history.place_before(fold.cut),
        prune_depth=history.tallies[fold.pruned].depth,
        prune_limit=fold.limit,
        summary=base.summary,
        summary_depth=base.summarised,
    )


def sources_of(decision: Decision, room: int, cut: int) -> Sources:
    """Results before `cut` that the agent has cleared count as they first were."""
    view, in_force = decision.view, decision.state.in_force
    originals = view.originals()
    head = [restored(message, originals.cleared) for message in originals.messages[:cut]]
    messages = [*head, *originals.messages[cut:]]
    return Sources(
        decision.conditions.session_id,
        skills.as_shown(messages, view.history, in_force.gates),
        view.history,
        room,
        originals.earlier,
        view.notes() or (),
        view.agent.toolkit,
        in_force.gate,
        decision.state.habits.passing,
        originals.directory,
    )


def built(decision: Decision, job: Job, plan: Checkpoint) -> Job:
    """With its checkpoint, made from the history as it is now."""
    history, fold = decision.history, Fold.of(plan, decision.history)
    if fold.cut and not job.replaces_id:  # one edit, so that the cache breaks once
        fold = replace(fold, pruned=max(fold.pruned, history.newest_step))
    sources = sources_of(decision, decision.own_count(job.room), fold.cut)
    spared = replace(fold, spared=sources.worth_sparing(fold))
    limit = sources.room
    if job.budget:
        has_space = spared.kept_tokens(history) + budgets.most(sources.room) <= job.budget
        fold = spared if has_space else replace(fold, spared=frozenset())
        limit = job.budget - fold.kept_tokens(history)
    else:
        fold = spared
    base = decision.checkpoint
    folded = max(decision.fold.tail_tokens(history) - fold.tail_tokens(history), 0)
    wanted = budgets.allowed(base.tokens, folded) if fold.cut else None
    made = compose(sources, fold, job.law, plan.summary, plan.summary_depth, limit, wanted)
    made = replace(made, id=job.id, tier_pointer=job.tier_pointer)
    return replace(job, checkpoint=made, fold=fold, basis=max(history.settled, made.cut))


def serves(decision: Decision, job: Job) -> bool:
    """A summary serves any history that shares its cut, and goes on from there."""
    history, place = decision.history, job.checkpoint.cut
    if job.replaces_id:
        return job.basis in history
    return place in history and bool(job.budget or history.tail_start(place.depth) < len(history))


def adds_something(decision: Decision, job: Job) -> bool:
    made, current = job.checkpoint, decision.checkpoint
    goes_further = made.cut.depth > current.cut.depth or made.summarised > current.summarised
    return goes_further or bool(job.replaces_id)


def brought_up_to_date(decision: Decision, job: Job) -> Job:
    """Only the summary was paid for. The rest is written again if it no longer holds."""
    made, current = job.checkpoint, decision.checkpoint
    if made.cut.depth < current.cut.depth and not job.replaces_id:
        # It came too late for a request that did not fit, which was cut further without it.
        plan = replace(current, summary=made.summary, summary_depth=made.summary_depth)
        room = decision.size.total - decision.size.fixed + made.tokens
        return built(decision, replace(job, budget=job.budget or room), plan)
    is_stale = notes.have_changed_since(decision, made) or job.basis not in decision.history
    return built(decision, job, made) if is_stale else job
