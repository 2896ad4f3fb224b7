"""The benchmark's tables: every scheme of each scenario as it was tuned, on unseen seeds."""

import functools
from typing import Any

from job import Job, main
from ratios import against

import phy_fl

OURS = "AirDelta"
SEEDS = {"navigation": 32, "cartpole": 32, "fashion-mnist": 8}
COST = "total_resource_elements"
_DRAWN = 6
"""The cheapest so many schemes are in the figure."""
_CLOSEST = "TopK-EF"
_UNTRIED: dict[str, dict[str, Any]] = {
    "As tuned": {},
    "1 bit": {"digital.bits": 1},
    "4 bits": {"digital.bits": 4},
    "24 subcarriers": {"radio.subcarriers": 24},
    "Outage below 3 bits": {"digital.outage_rate": 3.0},
    **{
        f"Plain steps of {r}": {"learning.optimizer": "sgd", "learning.rate": r}
        for r in (0.03, 0.1)
    },
}


def scenario(name: str, job: Job) -> None:
    if job.quick and name != "navigation":
        return
    schemes = [OURS, "COTAF"] if job.quick else None
    results = job.run(f"scenario_{name}", SEEDS[name], scenario=name, schemes=schemes)
    table = against(OURS, results.rounds, results.summary())
    table["spends"] = table[f"final_{COST}"] > 0
    order = ["spends", f"{COST}_to_hold", f"final_{results.main_score}"]
    table = table.sort_values(order, ascending=[False, True, False])
    table["rank"] = range(1, len(table) + 1)
    shown = results.rounds[results.rounds["scheme"].isin(table["scheme"].head(_DRAWN))]
    print(results)
    job.save(f"scenario_{name}", phy_fl.Results(shown).plot(COST), {"summary": table})


def other_choices(job: Job) -> None:
    """The closest rival on navigation, with each of the choices that its search did not try."""
    changes = dict(list(_UNTRIED.items())[: 1 if job.quick else None])
    schemes = {label: {"preset": _CLOSEST} | change for label, change in changes.items()}
    results = job.run(
        "scenario_choices",
        SEEDS["navigation"],
        scenario="navigation",
        schemes=schemes,
        set={"budget.rounds": 24},
    )
    job.save("scenario", None, {"other_choices": results.summary()})


if __name__ == "__main__":
    main(*(functools.partial(scenario, name) for name in SEEDS), other_choices)
