"""The plain statements that a run's reader must not miss. They name no speaker, since they go into the bundle too."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from voxscreen.estimates import beats_chance
from voxscreen.labels import LabelRule
from voxscreen.result import Caution
from voxscreen.stats import metrics
from voxscreen.training.domains import confounded

if TYPE_CHECKING:
    from voxscreen.training.report.findings import Findings

SHORTCUTS = {
    "duration": "Duration alone",
    "quality": "Recording quality alone",
    "demographics": "Who and where alone (sex, age, site, interviewer)",
    "words": "Word counts alone (TF-IDF)",
}
DEGRADATIONS = {
    "lossy_coding": "Opus at 16 kbit/s",
    "telephone": "Telephone bandwidth",
    "noise": "White noise 15 dB below the speech",
}
_SMALL_CLASS = 30
_FRAGILE = 0.2
_OFTEN_UNFAMILIAR = 0.1


def cautions_of(found: "Findings") -> Iterator[Caution]:
    """The gravest first."""
    yield from _of_the_test(found)
    yield from _of_what_was_learnt(found)
    yield from _of_the_counts(found)


def _caution(code: str, template: str, **values: str | float) -> Caution:
    return Caution(code=code, message=template.format(**values), values=values)


def _of_the_test(found: "Findings") -> Iterator[Caution]:
    auc, rule, seen = found.pooled["auc"], found.corpus.label_rule, found.seen_in_training
    if found.demo:
        yield _caution("demo", "This is a demo model. Its figures say nothing about depression.")
    if found.flattered:
        yield _caution(
            "flattered",
            "At least {count} of these speakers were in the bundle's training corpus, so these figures flatter it. "
            "Evaluate it on other people.",
            count=seen,
        )
    elif seen:
        yield _caution("seen_in_training", "Speakers whom the bundle learnt from are left out: {count}.", count=seen)
    if auc is None or not beats_chance(auc.low):
        yield _caution(
            "unproven",
            "The model is not shown to beat chance: the 95% interval of its AUC reaches 0.5. Do not screen with it.",
        )
    if rule and found.learnt_label and not rule.is_like(LabelRule.parse(found.learnt_label)):
        message = "The bundle learnt the label {learnt}, and this corpus is labelled {rule}."
        yield _caution("other_label", message, learnt=found.learnt_label, rule=str(rule))


def _of_what_was_learnt(found: "Findings") -> Iterator[Caution]:
    voices = found.features.voices
    yield from confounded([each.visit for each in found.predictions])
    if voices.twins:
        yield _caution(
            "twins",
            "Ids that seem to share one voice with another: {count}. If they do, these figures flatter the model. "
            "The report's notes name them.",
            count=sum(map(len, voices.twins)),
        )
    if voices.doubtful:
        yield _caution(
            "second_voice",
            "Recordings that may hold a second voice, and were taken for one person's: {count}. "
            "The report's notes name them.",
            count=len(voices.doubtful),
        )
    for name, shortcut in found.shortcuts.items():
        if shortcut.verdict == "as_good":
            rest = "and this corpus cannot show that the model is better. It may have learnt no more than that."
            message = f"{SHORTCUTS[name]} reaches an AUC of {{auc:.2f}}, {rest}"
            yield _caution(f"shortcut_{name}", message, auc=round(shortcut.auc.value, 2))
    for name, each in found.robustness.items():
        if each.flipped and each.flipped.value >= _FRAGILE:
            rest = "changes {percent}% of the decisions. Record patients as the corpus was recorded."
            yield _caution(f"fragile_{name}", f"{DEGRADATIONS[name]} {rest}", percent=round(100 * each.flipped.value))


def _of_the_counts(found: "Findings") -> Iterator[Caution]:
    predictions = found.predictions
    if (strangers := sum(not each.familiar for each in predictions)) > _OFTEN_UNFAMILIAR * len(predictions):
        yield _caution(
            "often_unfamiliar",
            "The speech of {count} visits is unfamiliar to the model, so their outcome is indeterminate. Their scores "
            "still count toward the AUC.",
            count=strangers,
        )
    if found.left_out:
        message = "Visits that could not be scored are in none of the figures: {count}."
        yield _caution("left_out", message, count=len(found.left_out))
    if brief := sum(each.visit.name in found.features.too_brief for each in predictions):
        yield _caution(
            "too_brief",
            "Test visits that say too little for a screening: {count}. They count in these figures, but the service "
            "would answer `unscorable`.",
            count=brief,
        )
    if (smaller := min(len({*metrics.speakers_of(own)}) for own in metrics.by_class(predictions))) < _SMALL_CLASS:
        message = "The smaller class has only {count} test speakers. Read the intervals, not the single figures."
        yield _caution("small_class", message, count=smaller)
