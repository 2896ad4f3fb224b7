"""What the second upload, and equal total power, do to the analog advantage.

Each ratio is a digital scheme's median channel uses to reach 0.9 over an analog scheme's. Its 95%
interval resamples seeds, the same for both, since they share a seed's landmarks and first model.
"""

import itertools

import numpy as np
import pandas as pd
from job import LARGE_BUDGET, Job, main

import phy_fl

ANALOG = ("A-RLADMM", "A-RLADMM-2phase")
EQUAL = "D-RLADMM, equal total power"


def analog_advantage(job: Job) -> None:
    # An analog agent uses every subcarrier already, so only the digital one gains power.
    equal = job.run(
        "equal_power",
        schemes={EQUAL: {"preset": "D-RLADMM", "radio.power": "equal_total"}},
        set={"budget.channel_uses": LARGE_BUDGET // 4},
    )
    rounds = pd.concat([job.defaults(*ANALOG, "D-RLADMM"), equal.rounds], ignore_index=True)
    paid = rounds["channel_uses"].where(rounds["reward_normalized"] >= 0.9, np.inf)
    costs = paid.groupby([rounds["seed"], rounds["scheme"]]).min().unstack()
    draws = np.random.default_rng(0).integers(len(costs), size=(2000, len(costs)))
    medians = pd.DataFrame(np.median(costs.to_numpy()[draws], axis=1), columns=costs.columns)
    ratios = [
        (
            digital,
            analog,
            (costs[[digital]].median() / costs[analog].median()).item(),
            *(medians[digital] / medians[analog]).quantile([0.025, 0.975], "nearest"),
        )
        for digital, analog in itertools.product(["D-RLADMM", EQUAL], ANALOG)
    ]
    tables = {
        "ratios": pd.DataFrame(ratios, columns=["digital", "analog", "ratio", "low", "high"]),
        "summary": phy_fl.Results(rounds).summary(),
    }
    job.save("analog_advantage", None, tables)


if __name__ == "__main__":
    main(analog_advantage)
