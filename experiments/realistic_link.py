"""The paper's comparison on a realistic link, beside the same on the paper's own.

The link is TDL-C at 300 ns and 10 Hz with 14 symbols a slot. Channels are estimated from charged
pilots, 1 ms before the data, and the digital schemes send by NR.
"""

from typing import Any

import pandas as pd
from job import LARGE_BUDGET, Job, main

import phy_fl
from phy_fl.results.plots import draw_curves

ANALOG = ("A-RLADMM", "A-RLADMM-2phase", "A-FRL")
DIGITAL = ("D-RLADMM", "D-FRL", "RL-LAPG", "eps-greedy")
IMPATIENT = {"preset": "D-RLADMM-nr", "digital.outage_rate": 1.0}
REALISTIC = {
    "fading.model": "tdl-c",
    "fading.delay_spread_s": 300e-9,
    "fading.doppler_hz": 10,
    "radio.symbols_per_slot": 14,
    "csi.kind": "pilots",
    "csi.delay_s": 1e-3,
    "csi.estimator": "lmmse",
}


def realistic_link(job: Job) -> None:
    def limit(name: str) -> dict[str, Any]:
        """ADMM has long since learned by then."""
        return {"budget.rounds": 300} if "ADMM" in name and not job.quick else {}

    real = job.run(
        "realistic_link",
        schemes={name: limit(name) for name in ANALOG}
        | {name: limit(name) | {"digital.coding": "nr"} for name in DIGITAL}
        # Waiting for an agent in a deep fade can cost more than going on without it.
        | {"D-RLADMM, impatient": IMPATIENT | limit("D-RLADMM")},
        set=REALISTIC | {"budget.channel_uses": LARGE_BUDGET},
    )
    links = {"the paper's": phy_fl.Results(job.defaults()), "realistic": real}
    curves = pd.concat(ran.curves("channel_uses").assign(link=name) for name, ran in links.items())
    summary = pd.concat(ran.summary().assign(link=name) for name, ran in links.items())
    figure = draw_curves(curves.reset_index(), ["link"], "channel_uses", "reward_normalized")
    job.save("realistic_link", figure, {"curves": curves, "summary": summary})


if __name__ == "__main__":
    main(realistic_link)
