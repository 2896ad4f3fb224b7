"""The paper's Fig. 2: reward against uploads (time slots), also with ten times the subcarriers."""

import numpy as np
import pandas as pd
from job import Job, main

import phy_fl
from phy_fl.results.plots import draw_curves

WIDE_SUBCARRIERS = 2700


def fig2(job: Job) -> None:
    # On the wide band a round takes about one slot, and ADMM needs far fewer rounds.
    slots = {"A-RLADMM": 300, "D-RLADMM": 300} | dict.fromkeys(
        ["A-FRL", "D-FRL", "RL-LAPG", "eps-greedy"], 2000
    )
    wide = job.run(
        "x10",
        schemes={
            f"{name}-x10": {"budget.channel_uses": count * WIDE_SUBCARRIERS}
            for name, count in slots.items()
        },
    )
    results = phy_fl.Results(pd.concat([job.defaults(), wide.rounds]))
    curves = results.curves("time_slots")
    panels = curves.assign(scheme=curves["scheme"].str.removesuffix("-x10"))
    panels["radio.subcarriers"] = np.where(
        curves["scheme"].str.endswith("-x10"), WIDE_SUBCARRIERS, 270
    )
    figure = draw_curves(panels, ["radio.subcarriers"], "time_slots", "reward_normalized")
    job.save("fig2", figure, {"curves": curves, "summary": results.summary()})


if __name__ == "__main__":
    main(fig2)
