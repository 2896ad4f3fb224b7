"""The studies by name: all that is known of each before TensorFlow loads.

Study NAME is computed by the module ``phy_fl.studies.NAME``, which has two functions.
``trial(settings, key, values)`` is one Monte Carlo trial, traced as a round is, and gives a scalar
for each metric. ``closed_form(settings)`` gives the expected value of those that have one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Metric:
    """A quantity whose mean over trials a study reports."""

    label: str
    log: bool = False
    """Whether it is drawn on a logarithmic axis."""
    share: bool = False
    """Whether it lies between 0 and 1, and so gets a binomial interval."""


@dataclass(frozen=True)
class Entry:
    """A study."""

    summary: str
    metrics: Mapping[str, Metric]
    sweep: Mapping[str, Sequence[Any]]
    """Swept when the user sweeps nothing; a key that the user sets is left out."""
    reads: tuple[str, ...]
    """The sections and keys that bear on it. All others are refused."""
    ignores: tuple[str, ...] = ("radio.downlink",)
    """Keys within those sections that do not."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    takes_values: bool = False
    """Whether a trial gets vectors ``[agents, study.size]``: the user's, or N(0, 1) draws."""
    schemes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Labelled settings to compare, unless the user sets or sweeps one of their keys."""


STUDIES: dict[str, Entry] = {
    "upload": Entry(
        "Slots and energy of one upload: analog, at the Shannon rate, and on NR.",
        metrics={
            "time_slots": Metric("Slots", log=True),
            "energy_j": Metric("Energy (J)", log=True),
            "outage": Metric("Share of agents in outage", share=True),
            "nmse": Metric("Normalised MSE of the mean", log=True),
        },
        sweep={"radio.snr_db": range(-10, 31, 5)},
        reads=("link", "radio", "fading", "csi", "analog", "digital", "task.agents", "study.size"),
        defaults={"link": "digital", "study.trials": 500},
        takes_values=True,
        schemes={
            "analog": {"link": "analog"},
            "Shannon": {"link": "digital", "digital.coding": "shannon"},
            "NR": {"link": "digital", "digital.coding": "nr"},
        },
    ),
}
