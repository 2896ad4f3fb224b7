"""What the second upload, and equal total power, do to the analog advantage."""

import itertools

import pandas as pd
from job import LARGE_BUDGET, Job, main
from ratios import cost_ratios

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
    pairs = itertools.product(["D-RLADMM", EQUAL], ANALOG)
    tables = {"ratios": cost_ratios(rounds, pairs), "summary": phy_fl.Results(rounds).summary()}
    job.save("analog_advantage", None, tables)


if __name__ == "__main__":
    main(analog_advantage)
