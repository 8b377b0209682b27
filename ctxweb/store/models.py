from datetime import datetime

from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from ctxweb.core.edits import Checkpoint
from ctxweb.core.history import Place
from ctxweb.core.meter import Meter
from ctxweb.store.packing import PackedText
from ctxweb.store.phrases import PhraseField


class SettingsDocument(models.Model):
    """The one row that holds the settings. It exists from the first write on."""

    revision = models.PositiveIntegerField(default=0)
    document = models.JSONField(default=dict)
    # Rises with each change to KnownModel, so that one query tells whether either is stale.
    models_revision = models.PositiveIntegerField(default=0)
    imported = models.TextField(null=True)  # a digest of what `serve --config` took in last


class SignIn(models.Model):
    """A browser that has signed in, and not yet out."""

    digest = models.TextField(unique=True)  # of its cookie
    expires_at = models.DateTimeField()


class KnownModel(models.Model):
    """What one source said about one model."""

    provider = models.TextField()
    model = models.TextField()
    source = models.TextField()  # a core.window.Source
    account = models.TextField(default="")  # of an overflow: whose it was
    window = models.BigIntegerField(null=True)
    counts_output = models.BooleanField(default=False)
    served_as = models.TextField(default="")  # the model behind a deployment's name
    learned_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["provider", "model", "source", "account"], name="one_per_source_and_account"
            )
        ]


class Catalog(models.Model):
    """The tools, skills and prompt sections of a request, shared by the sessions that send them."""

    digest = models.TextField(unique=True)
    rows = models.JSONField()


class Workspace(models.Model):
    """The gate that a workspace's new sessions start with."""

    name = models.TextField(unique=True)
    revision = models.PositiveIntegerField(default=0)
    selections = models.JSONField(default=dict)
    saved_at = models.DateTimeField(null=True)


class Billed(models.Model):
    """Usage as the provider reported it. Cache reads and writes are parts of the prompt."""

    prompt_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True)  # US dollars; null where the price is unknown

    class Meta:
        abstract = True


class Session(Billed):
    """One thread of one agent. Its usage is the sum of its steps and its summary calls."""

    public_id = models.TextField(unique=True)
    # What its requests name it by. With neither, it is told by its history alone.
    given_id = models.TextField(default="")  # ctxweb's id, from the path or a header
    thread = models.TextField(default="")  # the agent's own
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    subagent = models.BooleanField(default=False)
    # The session that was handed over to it.
    source = models.ForeignKey("self", models.SET_NULL, null=True, related_name="heirs")
    branch = models.PositiveIntegerField(default=0)  # from 1: a further conversation under its id
    workspace = models.TextField(default="default")
    title = models.TextField(default="")
    agent = models.TextField(default="other")
    provider = models.TextField(default="")
    protocol = models.TextField(default="")
    model = models.TextField(default="")
    sends_key = models.BooleanField(default=False)
    login = models.BooleanField(default=False)  # that key is a subscription's sign-in
    account = models.TextField(default="")  # see upstream.keys.account_of
    cache_seconds = models.FloatField(null=True)
    sends_tools = models.BooleanField(default=False)
    unmanaged = models.BooleanField(default=False)  # the provider keeps the history
    created_at = models.DateTimeField(default=timezone.now)
    active_at = models.DateTimeField(default=timezone.now, db_index=True)

    # The history last seen: its first and last place, and its messages with their content.
    root = models.TextField(default="", db_index=True)
    depth = models.PositiveIntegerField(default=0)
    digest = models.TextField(default="", db_index=True)
    settled_depth = models.PositiveIntegerField(default=0)  # see History.settled
    settled_digest = models.TextField(default="")
    # The digests of the last few places that were sent on, which their steps' rows may lag.
    sent = models.TextField(default="")
    message_count = models.PositiveIntegerField(default=0)
    trail = models.TextField(default="")
    step_count = models.PositiveIntegerField(default=0)  # 0: not started
    opened = models.BooleanField(default=False)  # without an id: its first reply has reached it
    reply_uses = models.JSONField(default=dict)  # of tools and skills, counted from its last reply

    tokens = models.BigIntegerField(default=0)  # occupancy
    # What fills the window, in tokens: system, tools, skills, checkpoint, results, rest.
    makeup = models.JSONField(default=dict)
    output_cap = models.BigIntegerField(default=0)
    # The last prompt size that the provider reported, and ctxweb's own count of that prompt.
    reported = models.BigIntegerField(default=0)
    counted = models.BigIntegerField(default=0)
    scale = models.FloatField(default=0)  # see core.meter
    # The agent's own idea of the window, if that is smaller, and where it would compact by itself.
    agent_window = models.BigIntegerField(default=0)
    ceiling = models.BigIntegerField(default=0)
    largest_served = models.BigIntegerField(default=0)

    edit_count = models.PositiveIntegerField(default=0)  # tells a process that its copy is stale
    checkpoint = models.ForeignKey("Compaction", models.SET_NULL, null=True, related_name="+")
    tier_pointer = models.SmallIntegerField(default=-1)
    cooldown_steps = models.PositiveIntegerField(default=0)  # the length of the last cooldown
    cooldown_until = models.PositiveIntegerField(default=0)  # a step count
    ledger = models.JSONField(default=dict)  # a policy.state.Ledger
    habits = models.JSONField(default=dict)  # a policy.state.Habits
    reminder = models.TextField(default="")  # the latest line

    catalog = models.ForeignKey(Catalog, models.SET_NULL, null=True)
    selections = models.JSONField(default=dict)
    gate_revision = models.PositiveIntegerField(default=0)
    gate_forced = models.BooleanField(default=False)
    only_refused = models.BooleanField(default=False)  # no provider has cached it, so no lock
    gate_saved_at = models.DateTimeField(null=True)  # null: it has the gate that it began with

    # The same steps under the stock policy, simulated: see core.savings.
    stock_folded = models.BigIntegerField(default=0)
    stock_prompt_tokens = models.BigIntegerField(default=0)
    stock_cost = models.FloatField(null=True)
    trace = models.JSONField(null=True)  # of the last step that was measured: see core.succession
    # Calls that make its cost inexact: see core.figures.
    unpriced = models.PositiveIntegerField(default=0)
    unreported = models.PositiveIntegerField(default=0)
    approximate = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0)  # requests in a row, up to the latest...
    failure = PhraseField(default="")  # ...and why that one failed

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["thread", "given_id", "branch"],
                condition=~Q(thread="", given_id=""),
                name="one_per_thread_and_branch",
            )
        ]
        indexes = [models.Index(fields=["thread", "given_id"])]

    @property
    def head(self) -> Place:
        return Place(self.depth, self.digest)

    @property
    def settled(self) -> Place:
        return Place(self.settled_depth, self.settled_digest)

    @property
    def meter(self) -> Meter:
        return Meter(self.reported, self.counted, self.scale)


class Alias(models.Model):
    """A further id of a session: that of a `ctxweb run` that resumed it."""

    name = models.TextField(unique=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="aliases")


class Step(Billed):
    """A point in a history that has been served. A retry adds no row."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="steps", db_index=False)
    number = models.PositiveIntegerField()
    digest = models.TextField()
    tokens = models.BigIntegerField()  # the prompt as sent
    unedited_tokens = models.BigIntegerField()  # the prompt as the agent wrote it
    at = models.DateTimeField(null=True)  # null: stored by a release that kept no time
    answered = models.BooleanField(default=False)  # from then on the tallies count it
    miss = models.TextField(null=True)  # a core.misses.Cause
    miss_cost = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "session"], name="one_per_point")]
        indexes = [models.Index(fields=["session", "number"])]


class Spender(models.Model):
    """What the tallies are kept apart by. It outlives the sessions."""

    digest = models.TextField(unique=True)  # of the rest, which may be too long for an index
    workspace = models.TextField()
    agent = models.TextField()
    provider = models.TextField()
    model = models.TextField()
    summaries = models.BooleanField()  # ctxweb's own calls
    lacks_price = models.BooleanField()  # it did when they were made
    late_price = models.JSONField(null=True)  # see store.late_prices


class Tally(models.Model):
    """A spender's core.figures.Figures for one span of time.

    Each call is added to a row of every span, so that any range is the sum of a few rows.
    """

    # In seconds. Every time zone's midnight falls on a quarter of an hour.
    SPANS = (8 * 86_400, 6 * 3_600, 3_600, 900)

    span = models.PositiveIntegerField()
    start = models.BigIntegerField()  # Unix time, a multiple of the span
    spender = models.ForeignKey(Spender, models.PROTECT, related_name="+", db_index=False)

    steps = models.BigIntegerField(default=0)
    calls = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    prompt_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)
    cache_write_tokens = models.BigIntegerField(default=0)
    long_write_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    stock_prompt_tokens = models.BigIntegerField(default=0)
    stock_cache_read_tokens = models.BigIntegerField(default=0)
    stock_cache_write_tokens = models.BigIntegerField(default=0)
    stock_output_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(default=0)
    summary_cost = models.FloatField(default=0)
    stock_cost = models.FloatField(default=0)
    priced = models.BigIntegerField(default=0)
    unpriced = models.BigIntegerField(default=0)
    unreported = models.BigIntegerField(default=0)
    approximate = models.BigIntegerField(default=0)
    subscribed = models.BigIntegerField(default=0)
    undated = models.BigIntegerField(default=0)
    unreported_tokens = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["span", "start", "spender"], name="one_per_span")
        ]


class MissTally(models.Model):
    """A spender's core.misses.Misses of one cause, for the same spans of time."""

    span = models.PositiveIntegerField()
    start = models.BigIntegerField()
    spender = models.ForeignKey(Spender, models.PROTECT, related_name="+", db_index=False)
    cause = models.TextField()

    count = models.BigIntegerField(default=0)
    priced = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    written = models.BigIntegerField(default=0)
    long_written = models.BigIntegerField(default=0)
    cost = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["span", "start", "spender", "cause"], name="one_per_span_and_cause"
            )
        ]


class Content(models.Model):
    """A text, stored once however many histories hold it."""

    digest = models.TextField(unique=True)  # its start is the handle in a pruning marker
    searchable = models.BooleanField(default=True)  # not so: images and files
    text = PackedText()


class Original(models.Model):
    """One part of one message, as the agent sent it."""

    class Line(models.TextChoices):
        CURRENT = "current"
        EARLIER = "earlier"  # replaced by the agent's own compaction
        REWOUND = "rewound"  # on a branch that the agent left
        REPLACED = "replaced"  # a result that the agent has cleared or shortened since
        REPLY = "reply"  # the answer to the latest request, which no request has brought back

    session = models.ForeignKey(Session, models.CASCADE, related_name="originals", db_index=False)
    line = models.TextField(choices=Line, default=Line.CURRENT)
    position = models.PositiveIntegerField()  # of the message; its parts are in the order of id
    trail = models.TextField(default="")  # names all the content up to and with its message
    role = models.TextField()  # a core.messages.Role
    kind = models.TextField()  # a core.messages.Kind
    name = models.TextField(default="")
    call_id = models.TextField(default="")
    characters = models.PositiveIntegerField()
    tokens = models.PositiveIntegerField()
    content = models.ForeignKey(Content, models.PROTECT)
    stored_at = models.DateTimeField(null=True, default=timezone.now)  # null: by an old release

    class Meta:
        indexes = [models.Index(fields=["session", "line", "position"])]

    @property
    def at(self) -> datetime:
        return self.stored_at or self.session.active_at


class Vocabulary(models.Model):
    """What a search of many sessions needs to know of one: see store.vocabulary."""

    session = models.OneToOneField(Session, models.CASCADE, primary_key=True)
    newest = models.BigIntegerField()  # the id of the last original that it covers
    secrets = models.JSONField()
    # The distinct words of the person and the model, and of all else. Null: too many to keep.
    prose = models.TextField(null=True)
    rest = models.TextField(null=True)


class Worktree(models.Model):
    """A folder that `run` was started in, and its git repository."""

    folder = models.TextField(unique=True)
    repository = models.TextField()


class Use(models.Model):
    """How often a session has used a tool or a skill."""

    session = models.ForeignKey(
        Session, models.CASCADE, null=True, related_name="uses", db_index=False
    )
    workspace = models.TextField(default="")  # in place of a session that has been deleted
    key = models.TextField()
    count = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "key"], name="one_per_key")]


class Note(models.Model):
    """Pinned by the user; goes verbatim into every later checkpoint."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="notes")
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)


class Compaction(models.Model):
    """A job for the worker and, once it is committed, its checkpoint."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        READY = "ready"  # committed; the session's next new request takes it
        SPARE = "spare"  # committed; it waits for a request that it fits
        APPLIED = "applied"
        FAILED = "failed"
        SKIPPED = "skipped"  # nothing to fold, or the history moved away from it

    class Trigger(models.TextChoices):
        TIER = "tier"
        STOCK = "stock"
        GROWTH = "growth"
        IDLE = "idle"
        HANDOVER = "handover"
        MANUAL = "manual"
        OVERFLOW = "overflow"
        REDO = "redo"
        UNDO = "undo"  # a copy of the checkpoint before; without text where there was none

    UNDER_WAY = (State.QUEUED, State.RUNNING)
    PENDING = (*UNDER_WAY, State.READY)
    COMMITTED = (State.READY, State.APPLIED)

    session = models.ForeignKey(Session, models.CASCADE, related_name="compactions")
    state = models.TextField(choices=State, default=State.QUEUED, db_index=True)
    trigger = models.TextField(choices=Trigger)
    law = models.TextField()
    retain_ratio = models.FloatField()
    room = models.BigIntegerField()  # the tokens that the ratios are shares of
    budget = models.BigIntegerField(default=0)  # after an overflow: what the history must fit
    tier_pointer = models.SmallIntegerField()  # where the pointer stands under this checkpoint
    guidance = models.TextField(default="")  # the user's word on what to keep
    base = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")  # merged in
    replaces = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")  # redone
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    error = PhraseField(default="")

    lease_until = models.DateTimeField(default=Now)  # by the database's clock
    claims = models.PositiveIntegerField(default=0)  # fences a holder that was taken over
    needs_key = models.BooleanField(default=False)  # only a process with the caller's can go on

    route = models.TextField(default="")  # provider/model; empty for a model-free checkpoint
    text = PackedText(default="")  # the message that the model gets
    tokens = models.PositiveIntegerField(default=0)  # of that text
    summary = models.TextField(default="")  # the part of it that a model wrote...
    summary_depth = models.PositiveIntegerField(default=0)  # ...and how far that part reaches
    cut_depth = models.PositiveIntegerField(default=0)
    cut_digest = models.TextField(default="")
    basis_depth = models.PositiveIntegerField(default=0)  # the history that it was made from
    basis_digest = models.TextField(default="")
    prune_depth = models.PositiveIntegerField(default=0)
    prune_limit = models.PositiveIntegerField(default=0)  # characters
    spared = models.JSONField(default=list)  # these three as in core.edits.Checkpoint
    media = models.JSONField(default=list)
    part_tokens = models.JSONField(default=list)
    # The same two bounds as message positions: below `folded`, a message is in the checkpoint;
    # from there to below `pruned`, a result longer than `prune_limit` is pruned.
    folded = models.PositiveIntegerField(default=0)
    pruned = models.PositiveIntegerField(default=0)
    tokens_before = models.BigIntegerField(default=0)
    tokens_after = models.BigIntegerField(default=0)
    step_number = models.PositiveIntegerField(null=True)  # the first step that it applied to

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["session"],
                condition=Q(state__in=["queued", "running", "ready"]),
                name="one_pending_compaction",
            )
        ]

    @property
    def basis(self) -> Place:
        return Place(self.basis_depth, self.basis_digest)

    def as_checkpoint(self) -> Checkpoint:
        return Checkpoint(
            id=self.pk,
            text=self.text,
            tokens=self.tokens,
            cut=Place(self.cut_depth, self.cut_digest),
            prune_depth=self.prune_depth,
            prune_limit=self.prune_limit,
            tier_pointer=self.tier_pointer,
            summary=self.summary,
            summary_depth=self.summary_depth,
            spared=tuple(self.spared),
            media=tuple(self.media),
            part_tokens=tuple(map(tuple, self.part_tokens)),
        )

    @property
    def seconds(self) -> float:
        return ((self.finished_at or timezone.now()) - self.created_at).total_seconds()


class Attempt(Billed):
    """One route's try at one summary."""

    compaction = models.ForeignKey(Compaction, models.CASCADE, related_name="attempts")
    provider = models.TextField()
    model = models.TextField()
    effort = models.TextField(default="default")
    own_route = models.BooleanField(default=False)
    error = PhraseField(default="")  # empty: it wrote the summary
    retry_at = models.DateTimeField(null=True)  # from the provider's Retry-After
    seconds = models.FloatField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["provider", "model", "-id"])]


class Edit(models.Model):
    """A change to the prompt, pinned to the point where it first applied. Never updated."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="edits")
    kind = models.TextField()  # a core.edits.EditKind
    depth = models.PositiveIntegerField()
    digest = models.TextField(db_index=True)
    # A fork's edits point at the checkpoints of the session that it came from.
    compaction = models.ForeignKey(Compaction, models.RESTRICT, null=True, related_name="edits")
    details = models.JSONField(default=dict)


class Notice(models.Model):
    """Something that the user should know went wrong. A repeat raises the count."""

    session = models.ForeignKey(Session, models.CASCADE, null=True, related_name="notices")
    text = PhraseField()
    count = models.PositiveIntegerField(default=1)
    seen_at = models.DateTimeField(default=timezone.now)
