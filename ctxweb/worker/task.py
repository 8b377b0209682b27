"""What a model is asked to summarise for one claimed compaction."""

from dataclasses import dataclass, replace

from ctxweb.checkpoint import laws, transcript
from ctxweb.checkpoint.sources import Sources
from ctxweb.core.cut import Fold
from ctxweb.core.edits import Checkpoint
from ctxweb.core.secrets import Secrets
from ctxweb.gate import skills
from ctxweb.policy.actions import Summarise
from ctxweb.store import windows
from ctxweb.store.models import Compaction, Session
from ctxweb.worker.jobs import Stored

SUMMARY_SHARE = 4  # a summary takes at most one part in this many of the room


@dataclass(frozen=True)
class Task:
    job: Compaction
    session: Session
    known: windows.Windows
    sources: Sources
    base: Checkpoint  # the one that is merged in
    fold: Fold
    guidance: str

    @classmethod
    def of(cls, job: Compaction, stored: Stored, order: Summarise) -> "Task":
        session, history = stored.session, stored.view.history
        gates = stored.state.in_force.gates
        originals = stored.view.originals()
        shown = skills.as_shown(originals.messages, history, gates)
        sources = Sources(session.public_id, shown, history, job.room, originals.earlier)
        return cls(job, session, stored.known, sources, order.base, order.job.fold, job.guidance)

    def masked(self) -> "Task":
        """For a provider to which the agent has not sent the conversation."""
        sources, base = self.sources, self.base
        secrets = Secrets.of([*sources.earlier, *sources.messages], [base.text, self.guidance])
        return replace(
            self,
            sources=replace(sources, messages=[*map(secrets.masked, sources.messages)]),
            base=replace(base, text=secrets.mask(base.text), summary=secrets.mask(base.summary)),
            guidance=secrets.mask(self.guidance),
        )

    @property
    def max_tokens(self) -> int:
        return min(self.known.settings.rich_indexing.max_tokens, self.job.room // SUMMARY_SHARE)

    def instruction(self, max_tokens: int) -> str:
        return laws.instruction(laws.LAWS[self.job.law], max_tokens, self.guidance)

    @property
    def unsummarised(self) -> slice:
        """The stretch that no model has read, which includes a model-free checkpoint's."""
        return slice(self.sources.history.tail_start(self.base.summarised), self.fold.cut)

    @property
    def source_tokens(self) -> int:
        stretch = self.unsummarised
        return self.base.tokens + self.sources.history.tokens_between(stretch.start, stretch.stop)

    def transcript(self, chunk_tokens: int) -> list[str]:
        return transcript.chunks(self.sources.messages[self.unsummarised], chunk_tokens)
