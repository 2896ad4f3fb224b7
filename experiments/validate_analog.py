"""The analog link's studies beside their closed forms."""

from typing import Any

import pandas as pd
from job import Job, main

import phy_fl

NOISY = {"radio.snr_db": 0, "study.trials": 20_000}
TAPS = {"fading.model": "tdl-c", "radio.snr_db": 20}
TRUNCATED = NOISY | {"analog.precoding": "inversion", "analog.threshold": 0.1**0.5}
CASES: list[tuple[str, str, dict[str, Any], list[str]]] = [
    (
        "aggregation",
        "conjugate",
        NOISY | {"analog.precoding": "conjugate"},
        ["mse", "weighted_mse"],
    ),
    ("aggregation", "phase", NOISY | {"analog.precoding": "phase"}, ["mse"]),
    ("aggregation", "inversion, silent below a gain of 0.1", TRUNCATED, ["mse", "silent"]),
    ("estimation", "least squares", TAPS, ["nmse"]),
    ("estimation", "LMMSE", TAPS | {"csi.estimator": "lmmse"}, ["nmse"]),
    ("papr", "above 8 dB", {"study.papr_db": 8, "study.trials": 1000}, ["ccdf"]),
    ("papr", "above 10 dB", {"study.papr_db": 10, "study.trials": 1000}, ["ccdf"]),
]
COLUMNS = {"measured": "", "low": "_low", "high": "_high", "closed_form": "_closed_form"}


def validate_analog(job: Job) -> None:
    rows = []
    for study, case, settings, metrics in CASES[:1] if job.quick else CASES:
        table = phy_fl.study(study, set=settings | {"study.seed": 100})
        for metric in metrics:
            found = {name: table[metric + end].item() for name, end in COLUMNS.items()}
            rows.append({"study": study, "case": case, "metric": metric, **found})
    job.save("analog", None, {"closed_forms": pd.DataFrame(rows)})


if __name__ == "__main__":
    main(validate_analog)
