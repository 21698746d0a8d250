"""A bundle's record on an installation's own patients, as `models validate` and the API give it."""

from typing import Literal

from pydantic import BaseModel, Field

from voxscreen.bundle import OutsideEvaluation
from voxscreen.estimates import Estimate, Figures

Verdict = Literal["beats_chance", "no_better_than_chance", "open"]


class Group(BaseModel):
    """Some of the patients."""

    patients: int
    positives: int
    figures: Figures


class Pairing(BaseModel):
    """Against the model in service, on the recordings that both scored of patients whom neither learnt from."""

    model: str
    patients: int
    auc: Estimate = Field(description="Of the model in service.")
    lead: Estimate = Field(description="This model's AUC less that one's.")
    p: float = Field(description="Of DeLong's test.")


class Needed(BaseModel):
    """Further labelled patients, if they are like those so far. With few so far, it rests on typical values."""

    to_settle: int = Field(description="Until the AUC's interval lies above 0.5, or below 0.6.")
    for_sensitivity: int = Field(description="Until sensitivity is known to within 10 points either way.")


class Validation(Group):
    """Each patient counts once, by their earliest scored recording that has a label."""

    model: str
    label: str = Field(description="`diagnosis`, or a rule such as `phq9>=10`.")
    auc: float | None = Field(description="`figures` has it with its interval.")
    verdict: Verdict
    seen_in_training: int = Field(description="Patients who are left out, because the bundle learnt from them.")
    refused: int = Field(description="Patients who are left out, because it could score none of their recordings.")
    unblinded: int = Field(description="Patients whose result was there to see for whoever gave the label.")
    unchecked: int = Field(description="Patients whose result is too old to compare with the training corpus.")
    waiting: int = Field(description="Recordings that it has yet to score as a shadow.")
    failed: int = Field(description="Recordings on which it crashed as a shadow.")
    groups: dict[str, dict[str, Group]] = Field(description="By `sex` and by `age`, where those were given.")
    paired: list[Pairing]
    more_patients: Needed
    outside: list[OutsideEvaluation] = Field(description="Results of `voxscreen evaluate`.")
