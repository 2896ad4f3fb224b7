"""A-RLADMM's curves for several values of one setting, as in the paper's Figs. 5 and 6."""

import pandas as pd
from job import LARGE_BUDGET, Job

import phy_fl
from phy_fl.config.keys import value_of
from phy_fl.settings.run import Settings


def sensitivity(job: Job, name: str, key: str, values: list[int], rounds: int) -> None:
    """Run the `values` of `key`, and add the default's runs, which other figures share."""
    others = job.run(
        name,
        schemes="A-RLADMM",
        set={"budget.channel_uses": LARGE_BUDGET, "budget.rounds": rounds},
        sweep={key: values},
    )
    default = job.defaults("A-RLADMM").assign(**{key: value_of(Settings(), key)})
    table = pd.concat([others.rounds, default[default["round"] <= rounds]])
    results = phy_fl.Results(table.sort_values(key, kind="stable"))
    tables = {"curves": results.curves("time_slots"), "summary": results.summary()}
    job.save(name, results.plot("time_slots"), tables)
