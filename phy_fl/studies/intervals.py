"""95% intervals for a mean over independent trials."""

import numpy as np
from scipy import special

_TAIL = 0.025


def mean_interval(samples: np.ndarray) -> tuple[float, float]:
    """Student's interval, kept within the range that was seen."""
    reach = special.stdtrit(len(samples) - 1, 1 - _TAIL) * _standard_error(samples)
    mean = samples.mean()
    return max(mean - reach, samples.min()), min(mean + reach, samples.max())


def share_interval(samples: np.ndarray) -> tuple[float, float]:
    """Clopper and Pearson's interval, for samples between 0 and 1.

    A trial may hold many dependent events, such as bit errors in one fade, so the number of draws
    is that of a binomial with the variance seen. With none seen, each trial counts as one draw:
    a point without errors then still has an upper limit above 0.
    """
    share, variance = samples.mean(), _standard_error(samples) ** 2
    draws = max(share * (1 - share) / variance if variance else 0, len(samples))
    hits, misses = share * draws, (1 - share) * draws
    low = special.betaincinv(hits, misses + 1, _TAIL) if hits else 0.0
    high = special.betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1.0
    return low, high


def _standard_error(samples: np.ndarray) -> float:
    return float(samples.std(ddof=1) / np.sqrt(len(samples)))
