"""Whether the defaults learn, and what becomes of the other ways to read the paper."""

from typing import Any

import pandas as pd
from job import LARGE_BUDGET, Job, main

import phy_fl

TWO_PHASE = {"preset": "A-RLADMM-2phase"}
READINGS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("A-RLADMM", "A-RLADMM-2phase", "D-RLADMM", "ideal", "local-only")},
    "raw (26), no clipping": {
        "preset": "A-RLADMM",
        "learning.advantage": "raw",
        "learning.clip_norm": 0,
    },
    "raw (26), clipped": {"preset": "A-RLADMM", "learning.advantage": "raw"},
    "baseline, no clipping": {"preset": "A-RLADMM", "learning.clip_norm": 0},
    "line 9 as printed": TWO_PHASE | {"admm.line9": "printed"},
    "line 9 from a fresh batch": TWO_PHASE | {"admm.line9_gradient": "fresh"},
}


def reading(job: Job) -> None:
    schemes = dict(list(READINGS.items())[: 1 if job.quick else None])
    limits = {"budget.rounds": 100, "budget.channel_uses": LARGE_BUDGET}
    rounds = job.run("reading", seeds=16, schemes=schemes, set=limits).rounds
    reached = rounds[rounds["reward_normalized"] >= 0.9].groupby(["scheme", "seed"])["round"].min()
    first = reached.reindex(pd.MultiIndex.from_frame(rounds[["scheme", "seed"]].drop_duplicates()))
    median = first.fillna(float("inf")).groupby("scheme").median().rename("rounds_to_target")
    job.save(
        "reading", None, {"summary": phy_fl.Results(rounds).summary().join(median, on="scheme")}
    )


if __name__ == "__main__":
    main(reading)
