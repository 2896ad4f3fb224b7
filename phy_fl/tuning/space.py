"""What a search may change. The list is one for all schemes: each gets what has an effect on it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from phy_fl.catalogue import may_have
from phy_fl.config.grid import require_effect
from phy_fl.config.keys import build, in_effect, value_of
from phy_fl.config.stored import stored
from phy_fl.errors import InputError
from phy_fl.settings.base import walk
from phy_fl.settings.run import Settings

Space = dict[str, BaseDistribution]

RESOURCE_BLOCK = 12
"""Subcarriers in the narrowest band that a scheme may choose, as in NR."""

_STEP_REACH = 100
"""A step size, or an own part's option, may be so many times larger or smaller than at first."""
_AROUND_THE_START = ("learning.rate", "delta.server_rate", "admm.rho", "lazy.allowance")
_METHODS = ("learning.proximal", "delta.subspace")
"""Switching one of these on would make a scheme another, so only one that has it may change it."""
_LEAN = {
    "analog.repetitions": 1,
    "analog.reals_per_symbol": 2,
    "digital.bits": 2,
    "digital.zero_level": False,
    "digital.outage_rate": 1.0,
    "csi.acquisition": "reciprocity",
}
_SAMPLE_COUNTS = ("learning.episodes", "task.batch_size")


def _among(*choices: Any) -> CategoricalDistribution:
    return CategoricalDistribution(choices)


def usual_space(start: Settings, rivals: Sequence[Settings]) -> Space:
    """The ranges for the scheme `start`, which they include.

    Its band may be as wide as that of any of its `rivals`.
    """
    space: Space = {
        "compression.share": FloatDistribution(1e-3, 1, log=True),
        "delta.subspace": FloatDistribution(1e-3, 1, log=True),
        "digital.bits": _among(1, 2, 3, 4, 6, 8, 16, 32),
        "learning.adam_beta1": FloatDistribution(0, 0.9),
        "learning.schedule": _among("constant", "inverse_time", "cosine"),
        "learning.optimizer": _among("sgd", "adam"),
        "learning.decay": FloatDistribution(0.02, 1, log=True),
        "learning.decay_rounds": _among(100, 30, 10),
        "learning.advantage": _among("leave_one_out", "standardized"),
        "learning.proximal": FloatDistribution(1e-4, 1, log=True),
        "delta.server_momentum": FloatDistribution(0, 0.9),
        "digital.zero_level": _among(True, False),
        "digital.outage_rate": _among(0.02, 0.3, 1.0, 3.0),
        "analog.repetitions": _among(1, 2, 4, 8, "slot"),
        "analog.reals_per_symbol": _among(1, 2),
        "analog.threshold": FloatDistribution(1e-6, 1.2),
        "vote.repetitions": _among(1, 2, 4, 8),
        "vote.power_control": FloatDistribution(0, 1),
        "csi.acquisition": _among("feedback", "reciprocity"),
        "csi.feedback_bits": _among(4, 8, 16),
    }
    if (widest := max(rival.radio.subcarriers for rival in rivals)) > RESOURCE_BLOCK:
        narrowest = min(RESOURCE_BLOCK, start.radio.subcarriers)
        space["radio.subcarriers"] = IntDistribution(narrowest, widest, log=True)
    for key, allowed in space.items():
        given = stored(value_of(start, key))
        if isinstance(allowed, CategoricalDistribution) and given not in allowed.choices:
            space[key] = _among(*allowed.choices, given)
        elif isinstance(allowed, FloatDistribution) and isinstance(given, float) and given > 0:
            low, high = min(allowed.low, given), max(allowed.high, given)
            space[key] = FloatDistribution(low, high, log=allowed.log)
    for key in _METHODS:
        if not isinstance(value_of(start, key), float):
            del space[key]
    for key in [*_AROUND_THE_START, *(f"options.{name}" for name, _ in start.options)]:
        if isinstance(value := value_of(start, key), float) and value > 0:
            space[key] = FloatDistribution(value / _STEP_REACH, value * _STEP_REACH, log=True)
    return space


def leanest(space: Space) -> dict[str, Any]:
    """The slot format that packs the most into a resource element, as far as a space allows."""
    lean: dict[str, Any] = {
        key: value
        for key, value in _LEAN.items()
        if value in getattr(space.get(key), "choices", ())
    }
    if isinstance(band := space.get("radio.subcarriers"), IntDistribution):
        lean["radio.subcarriers"] = band.low
    return lean


def given_space(ranges: Mapping[str, Any]) -> Space:
    """The user's ranges: ``"LOW:HIGH"``, or a list of choices, for each dotted key."""
    return {key: _distribution(key, given) for key, given in ranges.items()}


def _distribution(key: str, given: Any) -> BaseDistribution:
    choices = [given] if isinstance(given, str) or not isinstance(given, Sequence) else list(given)
    if len(choices) > 1 and all(isinstance(choice, str | int | float) for choice in choices):
        return _among(*choices)
    try:
        (text,) = choices
        words = text.split(":")
        low, high = map(float, words)
        if not -math.inf < low < high < math.inf:
            raise ValueError(text)
    except (ValueError, AttributeError):
        raise InputError(
            f"The range of {key} is {given!r:.80}. Allowed: LOW:HIGH, or two choices or more."
        ) from None
    wide = high > 10 * low > 0
    if all(word.strip().lstrip("-").isdigit() for word in words):
        return IntDistribution(int(low), int(high), log=wide)
    return FloatDistribution(low, high, log=wide)


def with_choices(scheme: Settings, chosen: Mapping[str, Any]) -> Settings:
    """The `scheme` with those of the `chosen` values that have an effect, at the same power."""
    values = _values(scheme)
    effective = in_effect(build(Settings, values | dict(chosen)))
    values |= {key: value for key, value in chosen.items() if key in effective}
    total_is_fixed = "radio.reference_subcarriers" in effective and isinstance(
        scheme.radio.reference_subcarriers, int
    )
    if "radio.snr_db" in effective and not total_is_fixed:
        narrowing = scheme.radio.subcarriers / values["radio.subcarriers"]
        values["radio.snr_db"] += round(10 * math.log10(narrowing), 4)
    return build(Settings, values)


def with_equal_work(
    scheme: Settings, rivals: Sequence[Settings], fixed: Mapping[str, Any]
) -> Settings:
    """A scheme that takes fewer steps a round than a rival gets as many samples in its own."""

    def steps(one: Settings) -> int:
        return one.learning.local_iterations if may_have(one, "algorithm", "local_steps") else 1

    keys = [key for key in _SAMPLE_COUNTS if key not in fixed]
    work = {key: max(steps(one) * value_of(one, key) for one in rivals) for key in keys}
    return with_choices(scheme, {key: work[key] // steps(scheme) for key in keys})


def check_ranges(given: Space, schemes: Sequence[Settings]) -> None:
    """Refuse a range of the user's that leaves a setting's limits, or that no scheme can use."""
    for key, allowed in given.items():
        ends = getattr(allowed, "choices", None) or (allowed.low, allowed.high)  # type: ignore[attr-defined]
        for value in ends:
            tried, refusals = [], []
            for scheme in schemes:
                try:
                    tried.append(build(Settings, _values(scheme) | {key: value}))
                except InputError as refusal:
                    refusals.append(refusal)
            if not tried:
                raise refusals[0]
            require_effect([key], tried)


def _values(scheme: Settings) -> dict[str, Any]:
    return {key: value for key, value, _ in walk(scheme)}


def current(settings: Settings, space: Space) -> dict[str, Any]:
    """The values that `settings` has in a `space`, or the nearest that the space allows."""
    values = {}
    for key, allowed in space.items():
        value = stored(value_of(settings, key))
        if isinstance(allowed, CategoricalDistribution):
            values[key] = value if value in allowed.choices else allowed.choices[0]
        elif isinstance(allowed, FloatDistribution | IntDistribution):
            number = value if isinstance(value, int | float) else allowed.high
            values[key] = min(max(number, allowed.low), allowed.high)
    return values
