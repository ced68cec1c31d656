"""Decides what a confirm round publishes and rejects, once its finalists are verified and timed."""

from dataclasses import dataclass, field

from tunehub_core.engines import ENGINES
from tunehub_core.rounds import ConfirmResult, ConfirmRound, Rejection
from tunehub_core.trials import Candidate, Record
from tunehub_engines.protocol import BuiltRecord
from tunehub_worker.search.blocks import Neighbours
from tunehub_worker.search.space import Space

# A smaller gain may be noise, and then TVM's own config is the safer record.
_LEAST_GAIN = 1.01
_MOST_NOTE_CHARACTERS = 4000
_SLOWER_ALONE = (
    "Alone it is slower than TVM's fallback. It has the channel blocks of its neighbours, which "
    "saves a conversion."
)


@dataclass(eq=False)
class Finalist:
    candidate: Candidate | None
    """None for the untuned build, where the fallback fails as a record."""
    built: BuiltRecord | None = None
    checks: list[str] = field(default_factory=list)
    failure: Exception | None = None
    seconds: float = 0

    @property
    def error(self) -> str | None:
        return str(self.failure) if self.failure else None


class Verdict:
    def __init__(self, round_: ConfirmRound, neighbours: Neighbours) -> None:
        self._round, self._neighbours = round_, neighbours
        self.templates = {template.name: template for template in round_.task.templates}
        self.fallback = Space(round_.task.templates[0]).fallback()

    def cost(self, candidate: Candidate, seconds: float) -> float:
        """What a model spends on the config: its kernel, and the conversions that it adds."""
        return seconds + self._neighbours.added_seconds(candidate.template, candidate.config)

    def _beats(self, record: Record, baseline: Finalist, by: float = 1) -> bool:
        cost = self.cost(record.candidate, record.seconds)
        return bool(baseline.error) or cost * by <= self.cost(self.fallback, baseline.seconds)

    def _sound(self, finalists: list[Finalist]) -> list[Record]:
        return [
            Record.model_validate(
                {
                    "candidate": finalist.candidate,
                    "seconds": finalist.seconds,
                    "checks": [*finalist.checks, "retimed"],
                    "is_fallback": finalist.candidate == self.fallback,
                    "entry": finalist.built and finalist.built["entry"],
                }
            )
            for finalist in finalists
            if finalist.candidate and not finalist.error
        ]

    def _published(self, sound: list[Record], baseline: Finalist) -> list[Record]:
        """The cheapest of each template. The default template's must beat the baseline."""
        records: dict[str, Record] = {}
        for record in sorted(sound, key=lambda r: self.cost(r.candidate, r.seconds)):
            template, gains = record.candidate.template, self._beats(record, baseline, _LEAST_GAIN)
            if gains or record.is_fallback or template != self.fallback.template:
                records.setdefault(template, record)
        # TVM picks by the kernel's time alone, so no record that it would prefer may stay.
        ranked = [*records.values()]
        return [record for record in ranked if record.seconds >= ranked[0].seconds]

    def _lost_templates(self, finalists: list[Finalist], rejections: list[Rejection]) -> list[str]:
        """A sentence for each template that was tried and gave no sound config."""
        reasons: dict[str, str] = {
            trial.candidate.template: f"its trials ended as {trial.outcome}"
            for trial in self._round.trials
        }
        timed = {t.candidate.template for t in self._round.trials if t.outcome == "ok"}
        reasons |= dict.fromkeys(timed, "it is far too slow to be picked, and was not verified")
        if ENGINES[self._round.task.engine].one_record:  # then being slower is no loss
            reasons = {name: reason for name, reason in reasons.items() if name not in timed}
        reasons |= {r.candidate.template: r.reason for r in reversed(rejections)}
        sound = {f.candidate.template for f in finalists if f.candidate and not f.error}
        return [
            f"No config of {name} passed, so the log has no record of it: {reason.rstrip('.')}."
            for name, reason in reasons.items()
            if name not in sound and self.templates[name].knobs
        ]

    def _why_the_fallback(self, sound: list[Record], baseline: Finalist) -> list[str]:
        """A sentence if the fallback is published although a sound config beat it."""
        fastest = min(sound, key=lambda record: record.seconds)
        if fastest.seconds * _LEAST_GAIN > baseline.seconds:
            return []
        return [
            f"A config has a speed-up of {baseline.seconds / fastest.seconds:.2f}x by itself, but "
            "the changes of layout that it adds to a model cost more than that gains. So the "
            "log has TVM's fallback config."
        ]

    def result(
        self, finalists: list[Finalist], baseline: Finalist, fused: bool, estimated: bool = False
    ) -> ConfirmResult:
        rejections = [
            Rejection(candidate=finalist.candidate, reason=finalist.error)
            for finalist in finalists
            if finalist.candidate and finalist.error
        ]
        sound = self._sound(finalists)
        records = self._published(sound, baseline)
        notes = self._lost_templates(finalists, rejections)
        if records and records[0].is_fallback:
            notes += self._why_the_fallback(sound, baseline)
        elif records and not baseline.error and records[0].seconds > baseline.seconds:
            notes.append(_SLOWER_ALONE)
        if baseline.error:
            notes.append(
                f"TVM's fallback fails here, so there is no speed-up to show: {baseline.error}"
            )
        if estimated:
            notes.append("Other programs kept the cores busy, so its times are estimates.")
        if not fused:
            notes.append(
                f"It was verified with no bias or activation, as TVM cannot fuse those with "
                f"{self.fallback.template}."
            )
        result = ConfirmResult(rejections=rejections, fallback_seconds=baseline.seconds or None)
        # Any record beats an untuned template, so a slower sibling alone would be picked.
        if any(self._beats(record, baseline) for record in records):
            result.records, result.note = records, " ".join(notes)[:_MOST_NOTE_CHARACTERS] or None
            result.fallback = next((record for record in sound if record.is_fallback), None)
            return result
        of_fallback = [r.reason for r in rejections if r.candidate == self.fallback]
        of_others = [r.reason for r in rejections if r.candidate != self.fallback]
        if all(finalist.error for finalist in finalists):
            result.error = f"No config passed verification: {[*of_others, *of_fallback][0]}"
        else:
            cause = "No config beats TVM's fallback, and that one fails as a record"
            result.error = f"{cause}: {of_fallback[0]}"
            # Rejecting what is published withdraws it. It stays where the fallback was built and
            # failed a check, as an untuned build would then be wrong too.
            rejected = [rejection.candidate for rejection in rejections]
            result.rejections += [
                Rejection(candidate=record.candidate, reason="it is slower than the untuned kernel")
                for record in self._round.records
                if record.candidate not in rejected and not finalists[0].built
            ]
        return result
