"""A bundle's record on this installation's own patients, and whether any record stands against activating it."""

from contextlib import suppress
from uuid import UUID

from voxscreen.bundle import Description, Thresholds
from voxscreen.errors import BadInput
from voxscreen.estimates import Estimate, beats_chance, shown_useless
from voxscreen.labels import LabelRule
from voxscreen.stats import metrics, record
from voxscreen.stats.metrics import Prediction
from voxscreen.store import bundles, followup, shadows
from voxscreen.store.cohort import Cohort, Visit, cohort_of
from voxscreen.store.rollout import Rollout
from voxscreen.store.store import Store
from voxscreen.store.tables import StoredBundle
from voxscreen.validation import Pairing, Validation, Verdict

_LEAST_FOR_A_VERDICT = 5


def validate(
    store: Store, bundle_id: str, clinic_id: UUID | None, label: str | None = None, cohort: Cohort | None = None
) -> Validation:
    """Without a clinic, on the patients of them all. A caller that has read their `cohort` passes it on."""
    with store.read() as tx:
        bundle = bundles.find(tx, bundle_id)
        description, outside = bundles.description_of(bundle), bundles.outside_of(bundle)
        waiting, failed = shadows.backlog(tx, bundle, clinic_id)
        rollout = Rollout(tx)
    cohort = cohort or cohort_of(store, bundle.name, clinic_id)
    rule = rule_for(description, cohort, label)
    visits = cohort.counted(rule)
    predictions = [_prediction(visit, description.thresholds) for visit in visits]
    whole, groups = record.describe(predictions), metrics.subgroups(predictions)
    labelled = {each.speaker for each in cohort.visits if each.followup.label(rule) is not None}
    scored = {
        each.speaker for each in cohort.visits if each.followup.label(rule) is not None and each.mean_logit is not None
    }
    auc, smaller = whole.figures["auc"], min(whole.positives, whole.patients - whole.positives)
    serving = {each.score.clinic_id: rollout.answering(each.score.clinic_id, bundle.language) for each in visits}
    rivals = {post.bundle: None for post in serving.values() if post and post.bundle is not bundle}
    pairings = (_paired(predictions, cohort_of(store, rival.name, clinic_id), rival) for rival in rivals)
    return Validation(
        **dict(whole),
        model=bundle.name,
        label=str(rule or followup.DIAGNOSIS),
        auc=auc.value if auc else None,
        verdict=_verdict(auc) if auc and smaller >= _LEAST_FOR_A_VERDICT else "open",
        seen_in_training=len({each.speaker for each in cohort.seen if each.followup.label(rule) is not None}),
        refused=len(labelled - scored),
        unblinded=sum(each.score.shown for each in visits),
        unchecked=sum(each.unchecked for each in visits),
        waiting=waiting,
        failed=failed,
        groups={
            trait: {name: record.describe(own) for name, own in named.items()}
            for trait, named in groups.items()
            if named
        },
        paired=[pairing for pairing in pairings if pairing],
        more_patients=record.needed(whole),
        outside=outside,
    )


def rule_for(description: Description, cohort: Cohort, label: str | None) -> LabelRule | None:
    """Unless one is asked for: the bundle's own rule, else the diagnosis, else the PHQ-9 if there is only that."""
    if label:
        return followup.label_rule(label)
    with suppress(BadInput):  # it was trained on another questionnaire
        if (own := description.training.get("label")) and cohort.counted(rule := followup.label_rule(own)):
            return rule
    return followup.USUAL_RULE if not cohort.counted(None) and cohort.counted(followup.USUAL_RULE) else None


def objections(store: Store, bundle_id: str, clinic_id: UUID | None) -> list[str]:
    """Why it may serve only by force. Its own evaluation must show that it works, and no other that it fails."""
    with store.read() as tx:
        bundle = bundles.find(tx, bundle_id)
        description, outside = bundles.description_of(bundle), bundles.outside_of(bundle)
    if description.demo:
        return []
    found = [
        "its evaluation does not show that it beats chance (the interval of its AUC reaches 0.5)"
    ] * description.forced
    records = [("another corpus", each.estimates["auc"]) for each in outside if each.shown_useless]
    for scope in dict.fromkeys((None, clinic_id)):
        local = validate(store, bundle_id, scope)
        if local.verdict == "no_better_than_chance" and (auc := local.figures["auc"]):
            records.append(("that clinic's patients" if scope else "this installation's patients", auc))
    return found + [
        "on {} it is no better than chance, with an AUC of {:.2f} ({:.2f} to {:.2f})".format(whom, *auc)
        for whom, auc in records
    ]


def _prediction(visit: Visit, thresholds: Thresholds) -> Prediction:
    assert visit.mean_logit is not None
    familiar = not visit.score.unfamiliar
    return Prediction(visit, "", visit.mean_logit, thresholds.decide(visit.mean_logit, familiar=familiar), familiar)


def _verdict(auc: Estimate) -> Verdict:
    return "beats_chance" if beats_chance(auc.low) else "no_better_than_chance" if shown_useless(auc.high) else "open"


def _paired(predictions: list[Prediction], theirs: Cohort, rival: StoredBundle) -> Pairing | None:
    logits = {each.score.screening_id: each.mean_logit for each in theirs.visits if each.mean_logit is not None}
    shared = [each for each in predictions if each.visit.score.screening_id in logits]
    return record.pair(shared, [logits[each.visit.score.screening_id] for each in shared], rival.name)
