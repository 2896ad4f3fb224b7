"""Tunes every scheme of a scenario alike, and writes the winners into the scenario's file.

The first stage starts from each preset under the scenario's shared tables. In the second, the
cheapest schemes go on from their winners on other seeds, as they are and with plain steps.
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

SECOND_SEARCHES = {
    "navigation": (10, "16:48"),
    "cartpole": (10, "8:24"),
    "fashion-mnist": (7, "1:3"),
}
FINALISTS = 5
SECOND_STARTS: dict[str, dict[str, Any]] = {
    "winner": {},
    "plain steps": {"learning.optimizer": "sgd", "learning.rate": 0.1},
}
"""The other optimiser needs another step size, which a search seldom hits in one trial."""

_MARK = "# The tables below are written by experiments/tune.py.\n"


def schemes(name: str) -> list[str]:
    """Only navigation has Q-learning."""
    return [label for label in SCHEMES if label != "eps-greedy" or name == "navigation"]


def first_stage(name: str, label: str, quick: bool, workers: int | None) -> None:
    shared, (trials, seeds) = _shared(name, label), SEARCHES[name]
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
    if not quick:
        _store(name, label, tuned.config, tuned.trials, f"tuning_{name}.csv")


def finalists(name: str) -> list[str]:
    """Those of the first stage with the least loss, of the schemes that use the radio."""
    trials = pd.read_csv(HERE / "results" / f"tuning_{name}.csv").query("scheme != 'local-only'")
    return list(trials.groupby("scheme")["loss"].min().nsmallest(FINALISTS).index)


def second_stage(name: str, label: str, workers: int | None) -> None:
    """Go on from the scheme's table in the scenario, where the first stage left its winner."""
    trials, seeds = SECOND_SEARCHES[name]
    searches = {
        start: phy_fl.tune(
            scenario=name,
            schemes={label: changes},
            seeds=seeds,
            trials=trials,
            workers=workers,
            out=HERE / "runs" / f"tune_{name}" / f"{label}, from {start}",
        )
        for start, changes in SECOND_STARTS.items()
    }
    better = min(searches.values(), key=lambda tuned: tuned.trials["loss"].min())
    print(name, better, sep="\n", flush=True)
    rows = pd.concat(tuned.trials.assign(start=start) for start, tuned in searches.items())
    _store(name, label, better.config, rows, f"tuning_{name}_second.csv")


def _shared(name: str, label: str) -> dict[str, Any]:
    head = scenario_path(name).read_text(encoding="utf-8").partition(_MARK)[0]
    return tomllib.loads(head) | {"schemes": list(dict.fromkeys([*schemes(name), label]))}


def _store(name: str, label: str, config: dict[str, Any], trials: pd.DataFrame, file: str) -> None:
    """Replace a scheme's table in the scenario, and its rows in a CSV."""
    path, record = scenario_path(name), HERE / "results" / file
    table = _table(label, _shared(name, label), config)
    head, _, tail = path.read_text(encoding="utf-8").partition(_MARK)
    tables = dict(zip(tomllib.loads(tail).get("scheme", {}), tail.split("\n\n"), strict=False))
    text = "\n\n".join(each.strip() for each in (tables | {label: table}).values())
    path.write_text(f"{head.rstrip()}\n\n{_MARK}{text}\n", "utf-8")
    others = [pd.read_csv(record).query("scheme != @label")] if record.exists() else []
    pd.concat([*others, trials]).to_csv(record, index=False, float_format="%.6g")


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
            first_stage(scenario, scheme, given.quick, given.workers)
        if not given.quick:
            for scheme in finalists(scenario):
                if scheme in (given.scheme or SCHEMES):
                    second_stage(scenario, scheme, given.workers)
