"""How many times more channel uses one scheme needs than another to reach 0.9."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def cost_ratios(rounds: pd.DataFrame, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """A row for each pair: the ratio of its medians, where a run that falls short costs infinity.

    The 95% interval resamples seeds, the same for both, since they share a seed's landmarks and
    first model.
    """
    rounds = rounds.reset_index(drop=True)
    paid = rounds["channel_uses"].where(rounds["reward_normalized"] >= 0.9, np.inf)
    costs = paid.groupby([rounds["seed"], rounds["scheme"]]).min().unstack()
    draws = np.random.default_rng(0).integers(len(costs), size=(2000, len(costs)))
    resampled = pd.DataFrame(np.median(costs.to_numpy()[draws], axis=1), columns=costs.columns)
    medians = costs.median()
    rows = [
        (
            scheme,
            against,
            medians[scheme] / medians[against],
            *(resampled[scheme] / resampled[against]).quantile([0.025, 0.975], "nearest"),
        )
        for scheme, against in pairs
    ]
    return pd.DataFrame(rows, columns=["scheme", "against", "ratio", "low", "high"])
