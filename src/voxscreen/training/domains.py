"""Where and by whom visits were recorded, and how far that gives their labels away."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from voxscreen.result import Caution
from voxscreen.training.corpus.visits import DOMAINS, Visit, count_speakers

_INVERSE_PENALTY = 3  # a domain of a few speakers says little about its share of patients
_LEAST_WEIGHT = 0.1  # so that a domain with only one class still counts
_LEAST_SHARED = 0.1
_FEW = 3


@dataclass(frozen=True)
class Design:
    """What fitting needs to know of some visits, besides their features. Each array has a row for each visit."""

    labels: np.ndarray
    speakers: np.ndarray
    weights: np.ndarray
    """The classes count alike, and so do the speakers in a class. Within each domain, the classes nearly do."""
    domains: dict[str, np.ndarray]
    """For each kind of domain that varies, a number for the visit's own, or -1 if it is not given."""

    @classmethod
    def of(cls, visits: Sequence[Visit], *, blind: bool = True) -> Self:
        """Without `blind`, the domains are ignored."""
        labels = np.array([visit.label for visit in visits])
        counts = Counter((visit.speaker, visit.label) for visit in visits)
        weights = balanced(np.array([1 / counts[visit.speaker, visit.label] for visit in visits]), labels)
        domains = {kind: _numbered([getattr(visit, kind) for visit in visits]) for kind in DOMAINS if blind}
        domains = {kind: numbers for kind, numbers in domains.items() if len(set(numbers)) > 1}
        design = cls(labels, _numbered([visit.speaker for visit in visits]), weights, domains)
        if not domains or len(set(labels)) < 2:
            return design
        return cls(labels, design.speakers, balanced(weights * _overlap(design), labels), domains)

    def __getitem__(self, rows: np.ndarray | slice) -> "Design":
        labels, domains = self.labels[rows], {kind: numbers[rows] for kind, numbers in self.domains.items()}
        return Design(labels, self.speakers[rows], balanced(self.weights[rows], labels), domains)

    @property
    def membership(self) -> np.ndarray:
        """(visits, domains): 1 where the visit belongs to the domain."""
        columns = [numbers[:, None] == np.unique(numbers) for numbers in self.domains.values()]
        return np.hstack([np.zeros((len(self.labels), 0)), *columns])

    def effective(self, label: int) -> float:
        """How many independent speakers of equal weight a class is worth."""
        own = self.labels == label
        totals = np.bincount(self.speakers[own], self.weights[own])
        return float(totals.sum() ** 2 / (totals @ totals))

    @property
    def worth(self) -> float:
        """How many speakers, half of them patients, would say as much about the difference between the classes."""
        return 4 / sum(1 / self.effective(label) for label in (0, 1)) if len(set(self.labels)) == 2 else 0


def balanced(weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Scale each class's weights to half of the number of rows."""
    return weights / np.bincount(labels, weights)[labels] * len(labels) / 2


def confounded(visits: Sequence[Visit]) -> list[Caution]:
    """Say of each kind of domain that no method could tell it from the label, if that is so."""
    found = []
    for kind in DOMAINS:
        members = defaultdict(list)
        for visit in visits:
            members[getattr(visit, kind)].append(visit)
        shared = sum(2 * min(count_speakers(own, 0), count_speakers(own, 1)) for own in members.values())
        if (
            len({visit.label for visit in visits}) == 2
            and 1 < len(members) <= count_speakers(visits) / 2
            and shared < _LEAST_SHARED * count_speakers(visits)
        ):
            message = (
                f"Patients and controls hardly ever have the same {kind}, so the model cannot tell the {kind} from "
                f"the label, and its figures may show only that. Record both classes with each {kind}."
            )
            found.append(Caution(code=f"confounded_{kind}", message=message))
    return found


def rare_values(visits: Sequence[Visit], kind: str) -> str:
    """Those of this column that hardly anybody has, with their counts. They are often typing errors."""
    counts = Counter(value for _, value in {(visit.speaker, getattr(visit, kind)) for visit in visits} if value)
    return ", ".join(f"{value} ({count})" for value, count in sorted(counts.items()) if count < _FEW)


def _numbered(names: Sequence[str | None]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(sorted(set(filter(None, names))))}
    return np.array([numbers.get(name or "", -1) for name in names])


def _overlap(design: Design) -> np.ndarray:
    """Each visit's chance of the other label, given its domains. Weighted by it, a domain says nothing of the label."""
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=_INVERSE_PENALTY).fit(design.membership, design.labels, design.weights)
    return np.abs(design.labels - model.predict_proba(design.membership)[:, 1]).clip(min=_LEAST_WEIGHT)
