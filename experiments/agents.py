"""Cost against the number of agents. Each sees its five nearest others, so d stays 750.

The grid stays 10 x 10. On it, 48 and 96 agents crowd each other and learn too slowly to train
here, so they run only the few rounds that show what a round costs.
"""

import pandas as pd
from job import Job, main

import phy_fl
from phy_fl.results.plots import summary_panel
from phy_fl.results.style import add_legend, new_figure

AGENTS = "task.agents"
TRAINED, COUNTED = [6, 12, 24], [48, 96]


def agents(job: Job) -> None:
    def run(name: str, counts: list[int], rounds: int) -> pd.DataFrame:
        return job.run(
            name,
            schemes=["A-RLADMM", "D-RLADMM"],
            set={"task.neighbours": 5, "budget.rounds": rounds, "budget.channel_uses": 10**9},
            sweep={AGENTS: counts},
        ).rounds

    parts = [run("agents", TRAINED[:1] if job.quick else TRAINED, 120)]
    parts.append(run("agents_counted", TRAINED[1:2] if job.quick else COUNTED, 3))
    summary = phy_fl.Results(pd.concat(parts)).summary()
    summary["channel_uses_a_round"] = summary["final_channel_uses"] / summary["final_round"]

    figure, (left, right) = new_figure(2)
    summary_panel(left, summary, AGENTS, "channel_uses_a_round")
    left.set(ylabel="Channel uses a round", ylim=(0, None))
    summary_panel(right, summary[summary[AGENTS].isin(TRAINED)], AGENTS, "channel_uses_to_target")
    right.set(ylabel="Channel uses to reach 0.9")
    add_legend(figure)
    job.save("agents", figure, {"summary": summary})


if __name__ == "__main__":
    main(agents)
