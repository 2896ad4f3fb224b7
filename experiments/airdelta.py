"""AirDelta on unseen seeds: what each part buys, long runs, and tasks it was not tuned on."""

from typing import Any

import pandas as pd
from digits import task as digits
from job import Job, main
from ratios import against
from scenarios import FIRST_SEED, OURS, SEEDS

ABLATIONS: dict[str, dict[str, Any]] = {
    OURS: {},
    "Random directions only": {"delta.known_directions": 0},
    "No weighting by magnitude": {"delta.magnitude_exponent": 0},
    "Adam starts afresh in each round": {"learning.reset_optimizer": True},
    "The whole model": {"delta.subspace": "all"},
    "One real a symbol": {"analog.reals_per_symbol": 1},
    "CSI by feedback": {"csi.acquisition": "feedback"},
    "All 270 subcarriers": {"radio.subcarriers": 270},
}


def ablation(job: Job) -> None:
    chosen = list(ABLATIONS)[: 2 if job.quick else None]
    results = job.run(
        "airdelta_parts",
        SEEDS["navigation"],
        FIRST_SEED,
        scenario="navigation",
        schemes={label: {"preset": OURS} | ABLATIONS[label] for label in chosen},
        set={"budget.rounds": 25},
    )
    job.save("airdelta", None, {"ablation": against(OURS, results.rounds, results.summary())})


def long_runs(job: Job) -> None:
    tables = [
        job.run(
            f"airdelta_{name}",
            seeds,
            FIRST_SEED,
            scenario=name,
            schemes=OURS,
            set={"budget.rounds": 250},
        )
        .summary()
        .assign(scenario=name)
        for name, seeds in list(SEEDS.items())[: 1 if job.quick else None]
    ]
    job.save("airdelta", None, {"long_runs": pd.concat(tables)})


def other_tasks(job: Job) -> None:
    """The presets in one slot format, with the step sizes at which the manual runs these tasks."""
    tasks: dict[str, dict[str, Any]] = {
        "Least squares": {"task.kind": "least_squares", "budget.rounds": 1000},
        "Skewed digits": digits()
        | {"task.split": "dirichlet", "learning.rate": 0.1, "budget.rounds": 150},
    }
    alike = {"analog.repetitions": 1, "analog.reals_per_symbol": 2, "radio.downlink": "error_free"}
    tables = []
    for index, (name, keys) in enumerate(list(tasks.items())[: 1 if job.quick else None]):
        schemes = [OURS, "COTAF", "A-RLADMM"]
        results = job.run(f"airdelta_task_{index}", schemes=schemes, set=keys | alike)
        tables.append(results.summary().assign(task=name))
    job.save("airdelta", None, {"other_tasks": pd.concat(tables)})


if __name__ == "__main__":
    main(ablation, long_runs, other_tasks)
