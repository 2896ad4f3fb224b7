"""The function behind ``phy-fl tune``."""

import logging
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import pandas as pd

from phy_fl.catalogue import surely_has
from phy_fl.config.keys import flatten, in_effect
from phy_fl.config.plan import Plan, make_plan
from phy_fl.config.schemes import Schemes
from phy_fl.config.stored import package_versions, stored_settings, to_toml
from phy_fl.config.text import Config, Seeds, read_config
from phy_fl.errors import InputError, unknown
from phy_fl.files import digest, write_text
from phy_fl.orchestrator.execution import execute
from phy_fl.orchestrator.meter import meter
from phy_fl.orchestrator.own_files import keep
from phy_fl.results import conditions, statistics
from phy_fl.results.columns import COSTS
from phy_fl.settings.run import Settings
from phy_fl.tuning import space
from phy_fl.tuning.record import open_record, write_record, write_trials
from phy_fl.tuning.search import MISSED, Search, Trial, best, ended_too_soon, judge

log = logging.getLogger(__name__)

FIRST_REPORT_SEED = 100
"""Seeds below it are for tuning, and the rest for reporting."""
MAX_TRIALS = 10_000
_PATIENCE = 4
"""A trial may at first spend this many times what the scheme's best needed to hold the target."""


@dataclass(frozen=True)
class Tuned:
    """What `phy_fl.tune` gives. Printing it shows each scheme's best trial.

    Attributes:
        config: Every scheme with its best settings, on seeds that the search has not seen.
            `phy_fl.run` takes it.
        trials: A row for each trial of each scheme, as in ``trials.csv``.
    """

    config: dict[str, Any]
    trials: pd.DataFrame

    def __repr__(self) -> str:
        winners = self.trials.loc[self.trials.groupby("scheme", sort=False)["loss"].idxmin()]
        shown = winners.drop(columns="loss").set_index("scheme").astype(object).T
        return shown.map(_shown).to_string()


def tune(
    config: Config = None,
    *,
    scenario: str | None = None,
    schemes: Schemes | None = None,
    seeds: Seeds = "0:4",
    set: Mapping[str, Any] | None = None,
    ranges: Mapping[str, Any] | None = None,
    trials: int = 24,
    cost: str = "total_resource_elements",
    workers: int | None = None,
    scheduler: Any = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
) -> Tuned:
    """Give each scheme the same number of trials to hold the target at the least cost.

    Args:
        config: As for `run`. It cannot hold a sweep.
        scenario: As for `run`.
        schemes: As for `run`. Each starts from its own settings.
        seeds: The seeds of every trial, all below 100.
        set: Settings by dotted key. The search leaves these as they are.
        ranges: Further keys to search, or other ranges for the usual ones: ``"LOW:HIGH"`` or a
            list of choices for each.
        trials: How many each scheme gets.
        cost: What to spend the least of, such as ``latency_s``.
        workers: As for `run`.
        scheduler: As for `run`.
        out: A folder for ``tuned.toml`` and ``trials.csv``. A folder from an earlier call is
            resumed, or extended by more trials or schemes.
        progress: Show progress on standard error.

    Raises:
        InputError: Before any work, if a setting or the folder is refused.
    """
    plan = make_plan(config, schemes, seeds, set, scenario=scenario)
    _check(plan, trials, cost)
    rivals = [variant.settings for variant in plan.variants]
    if scenario or {"scheme", "schemes"} & read_config(config).keys():
        rivals += _all_schemes(config, scenario, set)
    searches = _searches(
        plan, rivals, flatten(Settings, set or {}), flatten(Settings, ranges or {})
    )
    context = plan.seeds, cost, package_versions()
    identities = {
        label: digest(repr((stored_settings(search.scheme), search.space, context)))
        for label, search in searches.items()
    }
    where = workers, scheduler
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory(prefix="phy-fl-")))
        done = stack.enter_context(open_record(folder, identities))
        if (most := max(map(len, done.values()))) > trials:
            raise InputError(f"{folder} holds {most} trials of a scheme, so give as many or more.")

        # Only a repeated trial shows whether the code, or a file that it reads, has changed.
        if begun := {label: searches[label] for label in done if done[label]}:
            again = _next_trials(begun, {label: [] for label in begun}, plan, cost, *where)
            if changed := [label for label in begun if again[label] != done[label][0]]:
                raise InputError(
                    f"The first trial of {changed[0]} no longer gives what {folder} holds, so "
                    "code or data have changed. Choose another folder."
                )

        total = trials * len(searches)
        show = stack.enter_context(meter(total, f"{total:,} trials", _count(done), progress))
        while turn := {label: searches[label] for label in done if len(done[label]) < trials}:
            for label, trial in _next_trials(turn, done, plan, cost, *where).items():
                done[label].append(trial)
            write_record(folder, identities, done)
            show(_count(done))
        return _conclude(folder, searches, done, cost)


def _count(done: Mapping[str, list[Trial]]) -> int:
    return sum(map(len, done.values()))


def _all_schemes(config: Config, scenario: str | None, settings: Any) -> list[Settings]:
    """Those of the config or scenario, chosen or not; none if they cannot take the `settings`."""
    notes = logging.getLogger("phy_fl")
    level = notes.level
    notes.setLevel(logging.ERROR)  # Its notes would be about schemes that are not run.
    try:
        plan = make_plan(config, None, 0, settings, scenario=scenario)
    except InputError:
        return []
    finally:
        notes.setLevel(level)
    return [variant.settings for variant in plan.variants]


def _check(plan: Plan, trials: int, cost: str) -> None:
    if not (isinstance(trials, int) and 1 <= trials <= MAX_TRIALS):
        raise InputError(f"trials cannot be {trials!r}. Allowed: 1 to {MAX_TRIALS:,}.")
    if cost not in COSTS:
        raise unknown("cost", cost, COSTS)
    if plan.seeds[-1] >= FIRST_REPORT_SEED:
        raise InputError(
            f"seeds must be below {FIRST_REPORT_SEED}: the others are kept for reporting, where a "
            "seed that the search has seen would flatter the result."
        )
    if plan.variants[0].swept:
        raise InputError("A sweep cannot be tuned. Tune each of its points on its own.")
    for variant in plan.variants:
        if variant.scheme.lower().endswith("-x10"):
            raise InputError(
                f"{variant.scheme} cannot be tuned. Give the scheme radio.subcarriers instead."
            )


def _searches(
    plan: Plan, rivals: Sequence[Settings], fixed: Mapping[str, Any], ranges: Mapping[str, Any]
) -> dict[str, Search]:
    if both := fixed.keys() & ranges.keys():
        raise InputError(f"{min(both)} is both set and given a range. Keep one.")
    given, searches = space.given_space(ranges), {}
    for variant in plan.variants:
        scheme = space.with_equal_work(variant.settings, rivals, fixed)
        usual = space.usual_space(scheme, rivals)
        free = {key: allowed for key, allowed in (usual | given).items() if key not in fixed}
        searches[variant.scheme] = Search(scheme, free)
    space.check_ranges(given, [search.scheme for search in searches.values()])
    return searches


def _next_trials(
    searches: Mapping[str, Search],
    done: Mapping[str, list[Trial]],
    plan: Plan,
    cost: str,
    workers: int | None,
    scheduler: Any,
) -> dict[str, Trial]:
    """One more trial of each scheme, run together so that all cores have work.

    A trial has a smaller budget at first. It must win on the whole one too, so as to be the best.
    """
    chosen = {label: search.propose(done[label]) for label, search in searches.items()}

    def play(limits: Mapping[str, Mapping[str, float]]) -> dict[str, Trial]:
        tables = {
            label: stored_settings(searches[label].settings(chosen[label])) | dict(limit)
            for label, limit in limits.items()
        }
        results = execute(make_plan(None, tables, plan.seeds), workers, scheduler, None, False, 3.0)
        trials, score = {}, results.main_score
        for about, runs in statistics.variants(results.rounds, []):
            label, target = about["scheme"], conditions.target_of(results.config, about, score)
            if math.isnan(target):
                raise InputError(
                    "Set evaluation.target, as this task's reward has no usual target."
                )
            trials[label] = judge(chosen[label], runs, score, target, _cost(searches[label], cost))
            if limits[label]:
                leader = best(done[label])
                ahead = trials[label].loss < leader.loss
                if ahead or ended_too_soon(runs, score, target, cost, leader.cost):
                    promising.append(label)
        return trials

    promising: list[str] = []
    trials = play(
        {label: _first_limit(searches[label], chosen[label], done[label], cost) for label in chosen}
    )
    return trials | play({label: {} for label in promising}) if promising else trials


def _first_limit(
    search: Search, chosen: dict[str, Any], earlier: Sequence[Trial], cost: str
) -> dict[str, float]:
    """The smaller budget, once most seeds of a trial have held the target."""
    if not earlier or best(earlier).loss >= MISSED or _cost(search, cost) == "round":
        return {}
    enough = _PATIENCE * best(earlier).cost
    if cost not in ("latency_s", "energy_j"):
        enough = round(enough) + 1
    given = search.scheme.budget.limits.get(cost, math.inf)
    limit = {f"budget.{cost}": enough}
    return limit if enough < given and search.allows(chosen | limit) else {}


def _cost(search: Search, cost: str) -> str:
    """A scheme that spends nothing on the air is tuned for the fewest rounds."""
    free = surely_has(search.scheme, "link", "spends_nothing") or surely_has(
        search.scheme, "algorithm", "sends_nothing"
    )
    return "round" if free and cost != "samples" else cost


def _conclude(
    folder: Path, searches: Mapping[str, Search], done: Mapping[str, list[Trial]], cost: str
) -> Tuned:
    rows, winners = [], {}
    for label, search in searches.items():
        winners[label] = stored_settings(search.settings(best(done[label]).chosen))
        if not best(done[label]).held:
            log.warning("No trial of %s held the target. Its closest trial is kept.", label)
        for number, trial in enumerate(done[label], 1):
            effective = in_effect(search.settings(trial.chosen))
            rows.append(
                {"scheme": label, "trial": number, "loss": trial.loss, "seeds_held": trial.held}
                | {f"{_cost(search, cost)}_to_hold": trial.cost}
                | {key: value for key, value in trial.chosen.items() if key in effective}
            )
    plan = make_plan(None, winners, range(FIRST_REPORT_SEED, FIRST_REPORT_SEED + 8))
    keep(folder, (variant.settings for variant in plan.variants))
    write_text(folder / "tuned.toml", to_toml(plan.config))
    write_trials(folder, rows)
    return Tuned(plan.config, pd.DataFrame(rows))


def _shown(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:,.6g}" if isinstance(value, float) else str(value)
