"""Whether a week differs from the weeks before it by more than chance explains."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from scipy import stats

Counts = Mapping[str, Counter[str]]
"""For each measure, how many screenings fall in each of its categories."""

ORDERED = "scores"
"""The one measure whose categories are numbers."""

_FALSE_ALARMS = 0.005  # for all the measures of one week together


def shifted(week: Counts, before: Counts) -> list[str]:
    """Return the measures that have shifted."""
    pairs = {name: (own, before[name]) for name, own in week.items() if own.total() and before.get(name)}
    return [name for name, pair in pairs.items() if _p_value(name, *pair) < _FALSE_ALARMS / len(pairs)]


def _p_value(name: str, own: Counter[str], earlier: Counter[str]) -> float:
    """Fisher's exact test of each category. Scores also get a rank test, which sees a small move of them all."""
    categories = list(own + earlier)
    if len(categories) < 2:
        return 1
    found, totals = np.array([(own[each], own[each] + earlier[each]) for each in categories]).T
    draws = (totals.sum(), totals, own.total())
    tails = np.minimum(stats.hypergeom.cdf(found, *draws), stats.hypergeom.sf(found - 1, *draws))
    exact = 2 * tails.min() * (len(categories) if len(categories) > 2 else 1)
    if name != ORDERED:
        return float(exact)
    samples = (np.repeat(np.array(list(each), int), list(each.values())) for each in (own, earlier))
    enough = min(own.total(), earlier.total()) >= 10  # for the rank test's normal approximation
    return float(2 * min(exact, stats.mannwhitneyu(*samples, method="asymptotic").pvalue if enough else 1))
