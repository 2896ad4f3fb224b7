"""The benchmark's tables: every scheme of each scenario as it was tuned, on unseen seeds."""

import functools

from job import Job, main
from ratios import against

import phy_fl

OURS = "AirDelta"
SEEDS = {"navigation": 32, "cartpole": 32, "fashion-mnist": 8}
FIRST_SEED = 200
COST = "total_resource_elements"
_DRAWN = 6
"""The cheapest so many schemes are in the figure."""


def scenario(name: str, job: Job) -> None:
    if job.quick and name != "navigation":
        return
    schemes = [OURS, "COTAF"] if job.quick else None
    results = job.run(f"scenario_{name}", SEEDS[name], FIRST_SEED, scenario=name, schemes=schemes)
    table = against(OURS, results.rounds, results.summary())
    table["spends"] = table[f"final_{COST}"] > 0
    order = ["spends", f"{COST}_to_hold", f"final_{results.main_score}"]
    table = table.sort_values(order, ascending=[False, True, False])
    table["rank"] = range(1, len(table) + 1)
    shown = results.rounds[results.rounds["scheme"].isin(table["scheme"].head(_DRAWN))]
    print(results)
    job.save(f"scenario_{name}", phy_fl.Results(shown).plot(COST), {"summary": table})


if __name__ == "__main__":
    main(*(functools.partial(scenario, name) for name in SEEDS))
