"""Usage is tallied by time. What was stored before is tallied once, from its sessions."""

from collections import Counter, defaultdict
from hashlib import sha256
from typing import Any

import django.db.models.deletion
from django.db import migrations, models

SPANS = (8 * 86_400, 6 * 3_600, 3_600, 900)
TOKENS = ("prompt_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


def tally_the_past(apps: Any, schema_editor: Any) -> None:
    Session, Step, Attempt, Spender, Tally = (
        apps.get_model("store", name) for name in ("Session", "Step", "Attempt", "Spender", "Tally")
    )
    Step.objects.update(answered=True)
    sessions = Session.objects.in_bulk()
    spenders: dict[tuple[Any, ...], int] = {}
    tallies: dict[tuple[int, int, int], Counter[str]] = defaultdict(Counter)

    def add(session: Any, route: Any, at: Any, figures: dict[str, Any]) -> None:
        about = {"workspace": session.workspace, "agent": session.agent}
        about |= {"provider": route.provider, "model": route.model}
        about |= {"summaries": route is not session, "lacks_price": bool(figures["unpriced"])}
        if (key := tuple(about.values())) not in spenders:
            digest = sha256("\0".join(map(str, key)).encode(errors="replace")).hexdigest()[:32]
            spenders[key] = Spender.objects.create(digest=digest, **about).pk
        for span in SPANS:
            tallies[span, int(at.timestamp()) // span * span, spenders[key]].update(figures)
        session.unpriced += figures["unpriced"]

    attempts = Attempt.objects.filter(prompt_tokens__gt=0)
    for attempt in attempts.annotate(session=models.F("compaction__session")).iterator():
        cost, priced = attempt.cost or 0, attempt.cost is not None
        figures = {name: getattr(attempt, name) for name in TOKENS}
        figures |= {"calls": 1, "cost": cost, "summary_cost": cost}
        figures |= {"priced": int(priced), "unpriced": int(not priced)}
        add(sessions[attempt.session], attempt, attempt.created_at, figures)

    for pk, kinds in steps_by_kind(Step).items():
        session = sessions[pk]
        billed = kinds.get("priced") or kinds.get("unpriced")
        extra = session.stock_prompt_tokens - sum(each["prompt_tokens"] for each in kinds.values())
        for kind, sums in kinds.items():
            count = sums["steps"]
            figures = {"unpriced": 0, kind: count, "calls": count, "undated": count, **sums}
            figures |= {f"stock_{name}": sums[name] for name in TOKENS}
            if sums is billed and session.stock_prompt_tokens:
                # The stock prompt's split was not kept. Its surplus is old, so it was cached.
                figures["stock_prompt_tokens"] += extra
                if read := sums["cache_read_tokens"]:
                    figures["stock_cache_read_tokens"] = max(read + extra, 0)
            if kind == "priced":
                figures["stock_cost"] = session.stock_cost or sums["cost"]
            session.unreported += figures.get("unreported", 0)
            add(session, session, session.active_at, figures)

    for session in sessions.values():
        if session.unmanaged and (count := session.step_count - session.steps.count()) > 0:
            names = ("steps", "calls", "undated", "unreported")
            add(session, session, session.active_at, dict.fromkeys(names, count) | {"unpriced": 0})
            session.unreported += count
    inexact = [each for each in sessions.values() if each.unpriced or each.unreported]
    Session.objects.bulk_update(inexact, ["unpriced", "unreported"], batch_size=100)
    Tally.objects.bulk_create(
        (
            Tally(span=span, start=start, spender_id=spender, **figures)
            for (span, start, spender), figures in tallies.items()
        ),
        batch_size=500,
    )


def steps_by_kind(Step: Any) -> dict[int, dict[str, dict[str, Any]]]:
    """For each session, the sums of its priced, unpriced and unreported steps."""
    kind = models.Case(
        models.When(prompt_tokens=0, then=models.Value("unreported")),
        models.When(cost=None, then=models.Value("unpriced")),
        default=models.Value("priced"),
    )
    names = (*TOKENS, "cost")
    sums = {f"all_{name}": models.Sum(name, default=0) for name in names}
    grouped = Step.objects.values("session", kind=kind).annotate(count=models.Count("pk"), **sums)
    found: dict[int, dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in grouped:
        figures = {name: row[f"all_{name}"] for name in names}
        found[row["session"]][row["kind"]] = figures | {"steps": row["count"]}
    return found


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0008_several_nodes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Spender",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("workspace", models.TextField()),
                ("agent", models.TextField()),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("summaries", models.BooleanField()),
                ("lacks_price", models.BooleanField()),
            ],
        ),
        migrations.AddField(
            model_name="session",
            name="approximate",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="failure",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="session",
            name="failures",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="unpriced",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="unreported",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="step",
            name="answered",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("span", models.PositiveIntegerField()),
                ("start", models.BigIntegerField()),
                ("steps", models.BigIntegerField(default=0)),
                ("calls", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("prompt_tokens", models.BigIntegerField(default=0)),
                ("cache_read_tokens", models.BigIntegerField(default=0)),
                ("cache_write_tokens", models.BigIntegerField(default=0)),
                ("long_write_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("stock_prompt_tokens", models.BigIntegerField(default=0)),
                ("stock_cache_read_tokens", models.BigIntegerField(default=0)),
                ("stock_cache_write_tokens", models.BigIntegerField(default=0)),
                ("stock_output_tokens", models.BigIntegerField(default=0)),
                ("cost", models.FloatField(default=0)),
                ("summary_cost", models.FloatField(default=0)),
                ("stock_cost", models.FloatField(default=0)),
                ("priced", models.BigIntegerField(default=0)),
                ("unpriced", models.BigIntegerField(default=0)),
                ("unreported", models.BigIntegerField(default=0)),
                ("approximate", models.BigIntegerField(default=0)),
                ("subscribed", models.BigIntegerField(default=0)),
                ("undated", models.BigIntegerField(default=0)),
                ("unreported_tokens", models.BigIntegerField(default=0)),
                (
                    "spender",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="store.spender",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("span", "start", "spender"), name="one_per_span"
                    )
                ],
            },
        ),
        migrations.RunPython(tally_the_past, migrations.RunPython.noop),
    ]
