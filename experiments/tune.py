"""Tune AirDelta and each rival with one and the same search, on seeds below 100.

Each scheme gets 24 random trials on 12 seeds, and its best 4 are run again on 36 more. A trial's
score is its mean channel uses to reach 0.9; a run that has not by its last round counts double.
The winners are the presets. The paper's first-order schemes, which are no rivals here, have grids:
RL-LAPG for its allowance, and FRL for the step size that the paper fixes at 0.01.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from job import LARGE_BUDGET, Job, main

import phy_fl

Draw = Callable[[np.random.Generator], Any]


def between(low: float, high: float) -> Draw:
    """Log-uniform, to two digits."""
    return lambda rng: float(f"{np.exp(rng.uniform(np.log(low), np.log(high))):.2g}")


def among(*choices: Any) -> Draw:
    return lambda rng: choices[rng.integers(len(choices))]


ADAM = {"learning.rate": between(0.008, 0.04), "learning.adam_beta1": among(0.0, 0.5, 0.9)}
SERVER = ADAM | {"delta.server_rate": between(1, 3), "delta.server_momentum": among(0.0, 0.25, 0.5)}
TRUNCATED = SERVER | {"analog.threshold": between(0.03, 0.7)}
SPACES: dict[str, dict[str, Draw]] = {
    "AirDelta": SERVER,
    "FedAvg": SERVER,
    "FedAvg-Q": SERVER | {"digital.bits": among(3, 4)},  # the most that fit one slot at 20 dB
    "BAA": TRUNCATED,
    "COTAF": TRUNCATED,
    "OBDA": TRUNCATED | {"delta.server_rate": between(0.03, 0.3)},
    "FedAvg-PC": SERVER,
    "A-RLADMM-tuned": ADAM | {"admm.rho": between(0.02, 2)},
}
ROUNDS = {"A-RLADMM-tuned": 20, "OBDA": 20}
"""Others get 10: these need more to show which trial is best."""


def scores(job: Job, scheme: str, trials: pd.DataFrame, seeds: range) -> pd.DataFrame:
    """Each trial's cost in each seed."""
    rounds = phy_fl.run(
        schemes={
            str(i): {"preset": scheme, "radio.downlink": "error_free", **row}
            for i, row in trials.to_dict("index").items()
        },
        seeds=seeds[:2] if job.quick else seeds,
        set={"budget.rounds": ROUNDS.get(scheme, 10)},
        out=job.runs / f"tune_{scheme}_{seeds.start}",
    ).rounds
    run = [rounds["scheme"].astype(int), rounds["seed"]]
    spent = rounds["channel_uses"]
    reached = spent.where(rounds["reward_normalized"] >= 0.9).groupby(run).min()
    return reached.fillna(2 * spent.groupby(run).max()).unstack()


def search(job: Job, scheme: str) -> pd.DataFrame:
    # A stream for each setting, so that schemes which share a range try the same values.
    trials = pd.DataFrame(
        {
            key: [draw(np.random.default_rng([place, trial])) for trial in range(24)]
            for place, (key, draw) in enumerate(SPACES[scheme].items())
        }
    ).head(2 if job.quick else 24)
    first = scores(job, scheme, trials, range(12))
    best = first.mean(axis=1).nsmallest(4).index
    both = first.join(scores(job, scheme, trials.loc[best], range(12, 48)), how="inner")
    table = trials.assign(scheme=scheme, score_12=first.mean(axis=1), score_48=both.mean(axis=1))
    print(table.nsmallest(1, "score_48").to_string(index=False), flush=True)
    return table.sort_values(["score_48", "score_12"])


def rivals(job: Job) -> None:
    table = pd.concat(search(job, scheme) for scheme in list(SPACES)[: 1 if job.quick else None])
    job.save("tuning", None, {"trials": table.set_index("scheme").reset_index()})


def first_order(job: Job) -> None:
    grids: dict[str, tuple[list[str], dict[str, Any]]] = {
        "allowance": (["RL-LAPG"], {"lazy.allowance": [20, 40, 50, 60, 80, 100]}),
        "rate": (["D-FRL", "A-FRL"], {"learning.rate": [0.05, 0.1, 0.2, 0.4]}),
    }
    for name, (schemes, sweep) in grids.items():
        results = phy_fl.run(
            schemes=schemes,
            seeds=range(2 if job.quick else 8),
            set={"budget.channel_uses": 10_000 if job.quick else LARGE_BUDGET // 3},
            sweep=sweep,
            out=job.runs / f"tune_{name}",
        )
        print(results)
        job.save("tuning", None, {name: results.summary()})


if __name__ == "__main__":
    main(rivals, first_order)
