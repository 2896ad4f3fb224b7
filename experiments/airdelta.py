"""AirDelta against its rivals on 32 seeds not used in tuning: at the defaults, elsewhere, in parts.

All have the error-free downlink, and the same J, M and T.
"""

from typing import Any

import pandas as pd
from job import Job, main
from ratios import cost_ratios
from realistic_link import REALISTIC

import phy_fl

OURS = "AirDelta"
SAME = {"radio.downlink": "error_free"}
RIVALS = ("A-RLADMM-tuned", "FedAvg", "FedAvg-Q", "BAA", "COTAF", "OBDA", "FedAvg-PC")
SHORT = {"budget.rounds": 30}
CONDITIONS: dict[str, dict[str, Any]] = {
    "-20 dB": {"radio.snr_db": -20},
    "20 x 20 grid": {"task.grid_size": 20},
    "12 agents": {"task.agents": 12},
    "realistic link": REALISTIC,
}
DIGITAL_THERE: dict[str, dict[str, Any]] = {
    "-20 dB": {"digital.outage_rate": 0.001},  # or it would never be heard
    "realistic link": {"digital.coding": "nr"},
}
ABLATIONS: dict[str, dict[str, Any]] = {
    OURS: {},
    "models, not changes": {"delta.payload": "model"},
    "truncated inversion": {"analog.precoding": "inversion", "analog.threshold": 0.2},
    "one real a symbol": {"analog.reals_per_symbol": 1},
    "all 750 elements": {"delta.coordinates": "all"},
    "rotating subset": {"delta.selection": "rotating"},
    "rotating, error feedback": {"delta.selection": "rotating", "delta.unsent": "kept"},
    "plain steps": {"learning.optimizer": "sgd"},
    "advantages not standardised": {"learning.advantage": "leave_one_out"},
    "server rate 1": {"delta.server_rate": 1},
    "no server momentum": {"delta.server_momentum": 0},
}


def compare(
    job: Job, name: str, schemes: dict[str, dict[str, Any]], keys: dict[str, Any]
) -> tuple[phy_fl.Results, pd.DataFrame]:
    """The results, and their summary with each scheme's cost over AirDelta's."""
    if job.quick:
        schemes = {OURS: {}, "A-RLADMM": {}}
    schemes = {label: own | SAME for label, own in schemes.items()}
    results = job.run(name, seeds=32, schemes=schemes, set=keys)
    ratios = cost_ratios(results.rounds, [(label, OURS) for label in schemes])
    return results, results.summary().merge(ratios, on="scheme")


def comparison(job: Job) -> None:
    schemes = {name: SHORT if name in RIVALS else {} for name in (OURS, "A-RLADMM", *RIVALS)}
    results, table = compare(job, "airdelta", schemes, {})
    early = phy_fl.Results(results.rounds[results.rounds["channel_uses"] <= 60_000])
    job.save("airdelta", early.plot(), {"comparison": table, "curves": early.curves()})


def elsewhere(job: Job) -> None:
    tables = []
    for index, (name, keys) in enumerate(list(CONDITIONS.items())[: 1 if job.quick else None]):
        schemes = {OURS: SHORT, "A-RLADMM": {"budget.rounds": 100}}
        schemes |= {"A-RLADMM-tuned": SHORT, "COTAF": SHORT}
        schemes["FedAvg-Q"] = SHORT | DIGITAL_THERE.get(name, {})
        table = compare(job, f"airdelta_{index}", schemes, keys | {"budget.channel_uses": 10**9})[1]
        tables.append(table.assign(condition=name))
    job.save("airdelta", None, {"elsewhere": pd.concat(tables)})


def ablation(job: Job) -> None:
    schemes = {label: {"preset": OURS} | keys for label, keys in ABLATIONS.items()}
    table = compare(job, "airdelta_parts", schemes, {"budget.rounds": 20})[1]
    job.save("airdelta", None, {"ablation": table})


if __name__ == "__main__":
    main(comparison, elsewhere, ablation)
