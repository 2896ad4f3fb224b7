"""The search for one scheme: which settings to try next, and how good a trial was."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from phy_fl.config.budget import require_one_round
from phy_fl.config.keys import in_effect
from phy_fl.errors import InputError
from phy_fl.results.statistics import Columns, values_of
from phy_fl.results.summary import HELD_FOR, first_streak, later_misses
from phy_fl.settings.base import walk
from phy_fl.settings.run import Settings
from phy_fl.tuning.space import Space, current, leanest, with_choices

MISSED = 50.0
"""The least loss of a trial whose median seed misses the target: above any cost's logarithm."""

_DIP_WEIGHT = 5
_MISS_FACTOR = 8
_MOST_DRAWS = 100
_DRAWS_A_TURN = 5
"""Draws that repeat an earlier trial before other settings get the turn."""
_NEAR_FACTOR, _NEAR_SHARE = 2.5, 0.3
"""How far one trial may move a number: by a factor, or else by a share of its range."""
_RATE = "learning.rate"
_MAIN_KEYS = (_RATE, "compression.share", "delta.subspace", "delta.server_rate", "admm.rho")
_PROBE_FACTOR, _SAME_WITHIN = 2, 1.3
"""A main key is tried at this factor above and below its best value, unless one as near was."""


@dataclass(frozen=True)
class Trial:
    """A choice of settings, and how it did on the tuning seeds."""

    chosen: dict[str, Any]
    loss: float
    held: int
    """Seeds that held the target."""
    cost: float
    """The geometric mean of what it cost them."""


def judge(
    chosen: dict[str, Any], runs: Sequence[Columns], score: str, target: float, cost: str
) -> Trial:
    """The loss is the mean over seeds of the logarithm of the cost to hold the target.

    Each percent of later evaluations below the target counts as five percent more cost, and a run
    that never holds it as eight times the cost of the others. If half of the runs never hold it,
    the loss is `MISSED`, and more the more of them there are and the further from it they ended.
    """
    costs, dips, shortfalls = [], [], []
    for run in runs:
        first, scores = first_streak(run, score, target, HELD_FOR), values_of(run, score)
        if first is None:
            left = (target - scores[-HELD_FOR:].mean()) / (abs(target - scores[0]) or 1)
            shortfalls.append(1 + np.clip(np.nan_to_num(left, nan=2), 0, 2))
            continue
        later = later_misses(run, score, target, first)
        costs.append(math.log(max(run[cost][first], 1e-30)))
        dips.append(math.log1p(_DIP_WEIGHT * later.sum() / max(len(later), 1)))
    if len(costs) > len(shortfalls):
        loss = np.mean(costs) + np.mean(dips) + math.log(_MISS_FACTOR) * len(shortfalls) / len(runs)
    else:
        loss = MISSED + sum(shortfalls) / len(runs)
    return Trial(chosen, float(loss), len(costs), math.exp(np.mean(costs)) if costs else math.inf)


def ended_too_soon(
    runs: Sequence[Columns], score: str, target: float, cost: str, to_beat: float
) -> bool:
    """Whether most runs reached the target for less than `to_beat`, too late to hold it."""
    firsts = [first_streak(run, score, target, 1) for run in runs]
    hopeful = [
        first is not None and run[cost][first] <= to_beat and first + HELD_FOR > len(run[cost])
        for run, first in zip(runs, firsts, strict=True)
    ]
    return 2 * sum(hopeful) > len(runs)


@dataclass(frozen=True)
class Search:
    """A scheme as it was given, and what may be changed in it.

    A few dozen trials cannot cover a dozen settings at once. So after the scheme as it was given,
    and the same in its leanest slot format, each trial keeps the best settings so far but for one
    or two. The step sizes and the share that is sent are doubled and halved first. Then Optuna's
    tree-structured Parzen estimator proposes values near the present ones. A change that paid is
    made once more.
    """

    scheme: Settings
    space: Space

    def settings(self, chosen: dict[str, Any]) -> Settings:
        return with_choices(self.scheme, chosen)

    def propose(self, trials: Sequence[Trial]) -> dict[str, Any]:
        """The next choice: a function of the earlier `trials` alone, so a search can resume."""
        if not trials:
            return current(self.scheme, self.space)
        tried = [self.settings(trial.chosen) for trial in trials]
        draws = (self._draw(trials, attempt) for attempt in range(_MOST_DRAWS))
        first = [self._leaner(trials), self._further(trials)]
        for chosen in itertools.chain(first, self._probes(trials), draws):
            if self.allows(chosen) and self.settings(chosen) not in tried:
                return chosen
        return best(trials).chosen

    def allows(self, chosen: dict[str, Any]) -> bool:
        """Whether the choices go together, and the budget pays for a round of them."""
        try:
            require_one_round(self.settings(chosen), "a trial")
        except InputError:
            return False
        return True

    def _leaner(self, trials: Sequence[Trial]) -> dict[str, Any]:
        """The last trial in the leanest format, if it is the first or held on more seeds than any.

        Until a scheme holds its target, the loss cannot tell a lean format from a wasteful one.
        """
        *earlier, last = trials
        chosen = last.chosen
        if all(last.held > trial.held for trial in earlier):
            for key, value in leanest(self.space).items():
                if self.allows(leaner := chosen | {key: value}):
                    chosen = leaner
        return chosen

    def _further(self, trials: Sequence[Trial]) -> dict[str, Any]:
        """If the last trial is the best, its change of real numbers once more; else the best."""
        kept = best(trials).chosen
        if len(trials) < 3 or kept is not trials[-1].chosen:
            return kept
        before, moved = best(trials[:-1]).chosen, {}
        for key, allowed in self.space.items():
            if isinstance(allowed, FloatDistribution) and kept[key] != before[key]:
                now, then = kept[key], before[key]
                moved[key] = self._rounded(key, now**2 / then if allowed.log else 2 * now - then)
        return kept | moved

    def _probes(self, trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
        """The best trial with a main key doubled or halved, where no trial has been near that."""
        kept = best(trials).chosen
        effective = in_effect(self.settings(kept))
        for key in [*(key for key in kept if key.startswith("options.")), *_MAIN_KEYS]:
            if key not in effective or not isinstance(self.space.get(key), FloatDistribution):
                continue
            seen = [trial.chosen[key] for trial in trials]
            for factor in _PROBE_FACTOR, 1 / _PROBE_FACTOR:
                value = self._rounded(key, kept[key] * factor)
                if not any(value / _SAME_WITHIN < old < value * _SAME_WITHIN for old in seen):
                    yield kept | {key: value}

    def _draw(self, trials: Sequence[Trial], attempt: int) -> dict[str, Any]:
        rng = np.random.default_rng([len(trials), attempt])
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=int(rng.integers(2**31)))
        study = optuna.create_study(sampler=sampler)
        study.add_trials(
            optuna.trial.create_trial(params=t.chosen, distributions=self.space, value=t.loss)
            for t in trials
        )
        kept = best(trials).chosen
        free = self._free_keys(self.settings(kept), len(trials) + attempt // _DRAWS_A_TURN, rng)
        study.enqueue_trial({key: value for key, value in kept.items() if key not in free})
        near = {key: _near(self.space[key], kept[key]) for key in free}
        drawn = study.ask(self.space | near).params
        return {key: self._rounded(key, drawn[key]) if key in free else kept[key] for key in kept}

    def _free_keys(self, settings: Settings, turn: int, rng: np.random.Generator) -> list[str]:
        """Every third trial changes a choice or a count. Real numbers need no new compilation."""
        effective = in_effect(settings)
        static = {key for key, _, about in walk(settings) if about.static}
        keys = [key for key in self.space if key in effective]
        reals = [
            k for k in keys if isinstance(self.space[k], FloatDistribution) and k not in static
        ]
        others = [key for key in keys if key not in reals]
        if others and (turn % 3 == 2 or not reals):
            # The first of them, such as how much is sent, matters most, and gets every other turn.
            order = [key for other in others[1:] for key in (others[0], other)] or others
            key = order[turn // (3 if reals else 1) % len(order)]
            return [key, _RATE] if key == "learning.optimizer" and _RATE in keys else [key]
        odds = np.array([3.0 if key == _RATE else 1.0 for key in reals])
        count = min(2, len(reals))
        return (
            rng.choice(reals, count, replace=False, p=odds / odds.sum()).tolist() if count else []
        )

    def _rounded(self, key: str, value: Any) -> Any:
        allowed = self.space[key]
        if not isinstance(allowed, FloatDistribution):
            return value
        return min(max(float(f"{value:.3g}"), allowed.low), allowed.high)


def _near(allowed: BaseDistribution, value: Any) -> BaseDistribution:
    if not isinstance(allowed, FloatDistribution):
        return allowed
    reach = _NEAR_SHARE * (allowed.high - allowed.low)
    low, high = (
        (value / _NEAR_FACTOR, value * _NEAR_FACTOR)
        if allowed.log
        else (value - reach, value + reach)
    )
    return FloatDistribution(max(low, allowed.low), min(high, allowed.high), log=allowed.log)


def best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.loss)
