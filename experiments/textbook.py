"""The textbook presets with one shared step size, on Fashion-MNIST with equal, unskewed shares."""

from typing import Any

import pandas as pd
from job import Job, main

SETTINGS = {
    "task.data": "fashion-mnist",
    "task.model": "mlp",
    "task.agents": 20,
    "learning.rate": 0.1,
    "budget.rounds": 50,
    "evaluation.every": 50,
}
FIVE_STEPS = {"learning.local_iterations": 5}
NOISY: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["COTAF", "BAA", "FedAvg-PC", "BLCD"], FIVE_STEPS),
    **{name: {} for name in ("OBDA", "FSK-MV")},  # These vote on one gradient.
    "OBDA on five steps": {"preset": "OBDA"} | FIVE_STEPS,
}


def textbook(job: Job) -> None:
    settings = {"learning.rate": 0.1, "task.kind": "least_squares"} if job.quick else SETTINGS
    exact = job.run("textbook_exact", schemes={"FedAvg-ideal": FIVE_STEPS}, set=settings)
    schemes = dict(list(NOISY.items())[: 1 if job.quick else None])
    noisy = job.run("textbook", schemes=schemes, set=settings, sweep={"radio.snr_db": [0, 30]})
    job.save("textbook", None, {"summary": pd.concat([exact.summary(), noisy.summary()])})


if __name__ == "__main__":
    main(textbook)
