"""Tunes every scheme of a scenario alike, and writes the winners into the scenario's file.

The search starts from each preset under the scenario's shared tables, never from earlier winners.
"""

import argparse
import tomllib
from typing import Any

import pandas as pd
import tomli_w
from job import HERE

import phy_fl
from phy_fl.config.plan import make_plan
from phy_fl.config.stored import stored_settings
from phy_fl.scenarios import scenario_path
from phy_fl.settings.presets import PRESETS

SCHEMES = (
    *("AirDelta", "BLCD", "COTAF", "FedAvg-PC", "BAA", "OBDA", "FSK-MV", "A-RLADMM", "A-FRL"),
    *("TopK-EF", "FedAvg-Q", "FedProx", "D-RLADMM", "D-FRL", "RL-LAPG", "eps-greedy", "local-only"),
)
"""Ours, every published scheme, and no federation. `FedAvg-Q` may choose FedAvg's 32 bits."""

SEARCHES = {"navigation": (30, "0:16"), "cartpole": (20, "0:8"), "fashion-mnist": (18, "0:1")}
"""Trials for each scheme, and the seeds of each trial."""

FIRST_SHARES = {"navigation": 0.15, "cartpole": 0.15, "fashion-mnist": 0.02}
"""The share of the model that every scheme which sends only a part starts its search from."""

_MARK = "# The tables below are written by experiments/tune.py.\n"


def schemes(name: str) -> list[str]:
    """Only navigation has Q-learning."""
    return [label for label in SCHEMES if label != "eps-greedy" or name == "navigation"]


def tune(name: str, label: str, quick: bool, workers: int | None) -> None:
    """Search for one scheme, and replace its table in the scenario and its rows in the CSV."""
    path, record = scenario_path(name), HERE / "results" / f"tuning_{name}.csv"
    head, _, tail = path.read_text(encoding="utf-8").partition(_MARK)
    shared: dict[str, Any] = tomllib.loads(head) | {
        "schemes": list(dict.fromkeys([*schemes(name), label]))
    }
    trials, seeds = SEARCHES[name]
    tuned = phy_fl.tune(
        shared | {"scheme": {label: _start(name, label, shared["learning"])}},
        schemes=label,
        seeds=seeds,
        set={"budget.rounds": 2} if quick else None,
        trials=1 if quick else trials,
        workers=workers,
        out=None if quick else HERE / "runs" / f"tune_{name}" / label,
    )
    print(name, tuned, sep="\n", flush=True)
    tables = dict(zip(tomllib.loads(tail).get("scheme", {}), tail.split("\n\n"), strict=False))
    tables[label] = _table(label, shared, tuned.config)
    if quick:
        return
    text = "\n\n".join(tables[each].strip() for each in tables)
    path.write_text(f"{head.rstrip()}\n\n{_MARK}{text}\n", "utf-8")
    others = [pd.read_csv(record).query("scheme != @label")] if record.exists() else []
    pd.concat([*others, tuned.trials]).to_csv(record, index=False, float_format="%.6g")


def _start(name: str, label: str, learning: dict[str, Any]) -> dict[str, Any]:
    """A scheme that takes one step a round starts with a quarter of the others' steps together."""
    preset, one_step = PRESETS[label], round(learning["rate"] * learning["local_iterations"] / 4, 4)
    shares = {"compression.share", "delta.subspace"} & preset.keys()
    start: dict[str, Any] = dict.fromkeys(shares, FIRST_SHARES[name])
    if (name, label) == ("fashion-mnist", "BLCD"):
        start["compression.share"] = 0.25  # With much less it misses the target within the rounds.
    if preset.get("delta.payload") == "sign":
        start["delta.server_rate"] = one_step
    if preset["algorithm"] in ("gradient", "lazy"):
        start["learning.rate"] = one_step
    if preset["algorithm"] == "lazy":
        # The default suits the noise of five episodes. Here it would skip nearly every upload.
        start["lazy.allowance"] = 0.01
    return start


def _table(label: str, shared: dict[str, Any], tuned: dict[str, Any]) -> str:
    """The settings in which a winner differs from its preset, as TOML."""
    before, after = (
        stored_settings(make_plan(config, label).variants[0].settings) for config in (shared, tuned)
    )
    preset = PRESETS[label]
    changed = {
        key: value
        for key, value in after.items()
        if before.get(key) != value or preset.get(key, value) != value
    }
    lines = [f"{key} = {tomli_w.dumps({'v': value})[4:]}" for key, value in changed.items()]
    return f"[scheme.{label}]\n{''.join(lines)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Trials are kept in experiments/runs and resumed.")
    parser.add_argument("scenarios", nargs="*", default=list(SEARCHES))
    parser.add_argument("--scheme", action="append", choices=PRESETS)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--quick", action="store_true", help="one short trial; writes nothing")
    given = parser.parse_args()
    for scenario in given.scenarios[: 1 if given.quick else None]:
        for scheme in (given.scheme or schemes(scenario))[: 1 if given.quick else None]:
            tune(scenario, scheme, given.quick, given.workers)
