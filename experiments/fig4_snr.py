"""The paper's Fig. 4: the highest reward reached against SNR, under each of its two budgets.

The highest of many noisy evaluations is a little optimistic; the CSV also holds the final reward.
"""

import pandas as pd
from job import LARGE_BUDGET, SMALL_BUDGET, Job, main

import phy_fl
from phy_fl.results.plots import draw_summary

SCHEMES = ("A-RLADMM", "D-RLADMM", "D-FRL", "RL-LAPG")
SNR, BUDGET = "radio.snr_db", "budget.channel_uses"


def fig4(job: Job) -> None:
    others = job.run(
        "snr",
        schemes=SCHEMES,
        set={"budget.channel_uses": LARGE_BUDGET},
        sweep={SNR: [-10, 0, 10, 30]},
    )
    results = phy_fl.Results(pd.concat([others.rounds, job.defaults(*SCHEMES).assign(**{SNR: 20})]))
    # A run under the smaller budget is the beginning of the run under the larger.
    summary = pd.concat(
        results.summary(within={"channel_uses": budget}).assign(**{BUDGET: budget})
        for budget in (SMALL_BUDGET, LARGE_BUDGET)
    ).sort_values([BUDGET, SNR], kind="stable")
    figure = draw_summary(summary, [BUDGET], SNR, "best_reward_normalized")
    job.save("fig4", figure, {"summary": summary})


if __name__ == "__main__":
    main(fig4)
