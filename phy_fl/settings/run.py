"""All the settings of one run: one scheme at one point of a sweep."""

from collections.abc import Callable
from typing import Any

from pydantic import model_validator

from phy_fl.settings.algorithms import Admm, Delta, Lazy, check_pairing
from phy_fl.settings.analog import Analog, Waveform
from phy_fl.settings.base import Section, setting
from phy_fl.settings.digital import Digital
from phy_fl.settings.learning import Learning
from phy_fl.settings.own import AlgorithmName, LinkName, Options, is_own
from phy_fl.settings.radio import Csi, Fading, Radio
from phy_fl.settings.radio_checks import check_radio
from phy_fl.settings.task import Task, check_task, reinforces


def on_air(run: Any) -> bool:
    return bool(run.algorithm != "local")


def fades(run: Any) -> bool:
    return on_air(run) and run.link != "ideal"


def _is(role: str, name: str) -> Callable[[Any], bool]:
    """Whether the part is the one named, or the user's own, which may build on that."""
    return lambda run: getattr(run, role) == name or is_own(getattr(run, role))


class Budget(Section):
    """A run ends at whichever limit it meets first."""

    channel_uses: int = setting(216_000, "Most channel uses a run may spend.", ge=1, le=10**15)
    rounds: int = setting(100_000, "Most rounds a run may take.", ge=1, le=10**7)


class Evaluation(Section):
    """How the global model is scored."""

    episodes: int = setting(
        10,
        "Episodes behind each reward, on training and on unseen landmarks.",
        ge=1,
        le=10_000,
        when=reinforces,
    )
    every: int = setting(1, "Rounds between evaluations.", unit="rounds", ge=1)


class Settings(Section):
    """Task x algorithm x link, and every number that they read."""

    algorithm: AlgorithmName = setting(
        "admm", "admm, gradient, lazy, delta, local, or your own: a class, or FILE.py:CLASS."
    )
    link: LinkName = setting(
        "analog", "analog, digital, ideal, or your own: a class, or FILE.py:CLASS.", when=on_air
    )
    options: Options = setting(
        Options(),
        "A parameter of your own algorithm's or link's constructor.",
        when=lambda run: is_own(run.algorithm) or is_own(run.link),
    )
    task: Task = setting(Task(), "What is learned.")
    learning: Learning = setting(Learning(), "How an agent learns.")
    admm: Admm = setting(Admm(), "Consensus ADMM.", when=_is("algorithm", "admm"))
    lazy: Lazy = setting(Lazy(), "Lazy uploads.", when=_is("algorithm", "lazy"))
    delta: Delta = setting(Delta(), "Model changes.", when=_is("algorithm", "delta"))
    radio: Radio = setting(Radio(), "Band, power and downlink.", when=fades)
    fading: Fading = setting(Fading(), "The channel.", when=fades)
    csi: Csi = setting(Csi(), "What is known of the channel.", when=fades)
    analog: Analog = setting(Analog(), "Analog uplink.", when=_is("link", "analog"))
    waveform: Waveform = setting(Waveform(), "OFDM in time.", when=_is("link", "analog"))
    digital: Digital = setting(Digital(), "Digital uplink.", when=_is("link", "digital"))
    budget: Budget = setting(Budget(), "When a run ends.")
    evaluation: Evaluation = setting(Evaluation(), "How the model is scored.")

    @model_validator(mode="after")
    def _is_possible(self) -> "Settings":
        check_radio(self)
        check_task(self)
        check_pairing(self)
        return self
