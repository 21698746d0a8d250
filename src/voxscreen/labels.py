"""A rule that turns a questionnaire's total into a label, as in `--label "phq9>=10"`."""

import operator
import re
from dataclasses import dataclass
from typing import Self

from voxscreen.errors import BadInput
from voxscreen.tables import Row, parse_number

_RULE = re.compile(r"(?P<column>[^<>=]*\w[^<>=]*)(?P<comparison>[<>]=?)(?P<cutoff>[^<>=]+)")
_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_HIGHEST = {"phq2": 6, "phq8": 24, "phq9": 27, "gad7": 21, "epds": 30, "madrs": 60, "cesd": 60, "bdi": 63, "sds": 100}


@dataclass(frozen=True)
class LabelRule:
    column: str
    comparison: str
    cutoff: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _RULE.fullmatch(text.replace("≥", ">=").replace("≤", "<="))
        if not found or (cutoff := parse_number(found["cutoff"])) is None:
            raise BadInput(
                f'--label takes a column, one of >= > <= <, and a number, such as "phq9>=10", not {text!r}. '
                + "Put it in quotes, or the shell takes the > for its own." * (not set("<>") & set(text))
            )
        rule = cls(found["column"].strip(), found["comparison"], cutoff)
        if rule.highest is not None and rule.comparison.startswith("<"):
            raise BadInput(
                f"--label says who is depressed, and on {rule.column} those are the high totals. Use >= or >."
            )
        return rule

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}{self.cutoff:g}"

    @property
    def key(self) -> str:
        """The column's name without case or punctuation, so that `PHQ-9` is `phq9`."""
        return column_key(self.column)

    @property
    def highest(self) -> int | None:
        """The highest total, if this is a questionnaire that we know."""
        return next((total for name, total in _HIGHEST.items() if self.key.startswith(name)), None)

    def is_like(self, other: Self) -> bool:
        return (self.key, self.comparison, self.cutoff) == (other.key, other.comparison, other.cutoff)

    def label(self, score: float, row: Row | None = None) -> int:
        """Refuses, in the name of its `row`, a total that the questionnaire cannot have, such as 99 for "missing"."""
        if (highest := self.highest) is not None and not 0 <= score <= highest:
            problem = f"{self.column} must be from 0 to {highest}, not {score:g}. Leave it empty if it is unknown."
            raise row.error(problem) if row else BadInput(problem)
        return int(_COMPARISONS[self.comparison](score, self.cutoff))


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())
