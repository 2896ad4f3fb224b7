"""Whether the defaults learn, and what becomes of the other ways to read the paper."""

from typing import Any

from job import LARGE_BUDGET, Job, main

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
    results = job.run("reading", seeds=16, schemes=schemes, set=limits)
    job.save("reading", None, {"summary": results.summary()})


def tuned_step(job: Job) -> None:
    """FRL with the step size that first_order_grids.py finds, in place of the paper's."""
    keys = {"learning.rate": 0.2, "budget.channel_uses": LARGE_BUDGET // 3}
    results = job.run("tuned_step", schemes=["A-FRL", "D-FRL"], set=keys)
    job.save("reading", None, {"tuned_step": results.summary()})


def fewer_bits(job: Job) -> None:
    """D-RLADMM with 8 bits an element, in place of the paper's 32."""
    results = job.run(
        "fewer_bits", schemes="D-RLADMM", set={"digital.bits": 8, "budget.rounds": 100}
    )
    job.save("reading", None, {"fewer_bits": results.summary()})


def power_scaling(job: Job) -> None:
    """A-RLADMM against SNR under each reading of omega, with the paper's smaller budget."""
    readings = ["none"] if job.quick else ["per_element", "whole_vector", "none"]
    sweep = {"analog.power_scaling": readings, "radio.snr_db": [-10, 0, 10, 20, 50]}
    results = job.run("power_scaling", schemes="A-RLADMM", sweep=sweep)
    job.save("reading", None, {"power_scaling": results.summary()})


if __name__ == "__main__":
    main(reading, tuned_step, fewer_bits, power_scaling)
