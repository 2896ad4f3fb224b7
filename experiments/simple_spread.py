"""mpe2's simple_spread, trained over the air. Round 0 is the untrained policy."""

import pandas as pd
from job import Job, main

import phy_fl

SETTINGS = {
    "algorithm": "delta",
    "link": "analog",
    "task": {"environment": "mpe2.simple_spread_v4", "agents": 3, "horizon": 25, "hidden": [64]},
    "task.same_start": True,
    "learning": {
        "optimizer": "adam",
        "advantage": "standardized",
        "local_iterations": 10,
        "episodes": 3,
        "rate": 0.004,
        "discount": 0.93,
    },
}


def simple_spread(job: Job) -> None:
    rounds, episodes, seeds = (1, 2, "100") if job.quick else (30, 100, "100:103")
    length = {"budget.rounds": rounds, "evaluation.every": 30, "evaluation.episodes": episodes}
    tables = []
    for actions in ("discrete", "continuous"):
        arguments = {"task.arguments": {"continuous_actions": actions == "continuous"}}
        out = job.runs / f"simple_spread_{actions}"
        results = phy_fl.run(seeds=seeds, set=SETTINGS | length | arguments, out=out, progress=True)
        tables.append(results.rounds.assign(actions=actions))
    table = pd.concat(tables)[["actions", "seed", "round", "channel_uses", "reward"]]
    print(table.groupby(["actions", "round"])["reward"].agg(["mean", "min", "max"]))
    job.save("simple_spread", None, {"rounds": table})


if __name__ == "__main__":
    main(simple_spread)
