"""Settings of the analog uplink."""

from typing import Annotated, Any, Literal

from pydantic import Field

from phy_fl.settings.base import Section, setting


class Analog(Section):
    """Over-the-air aggregation."""

    precoding: Literal["conjugate", "inversion", "phase", "optimal"] = setting(
        "conjugate",
        "What an agent does about its channel: multiply by its conjugate, invert it, undo only "
        "its phase, or use the power control that gives the least mean squared error.",
    )
    threshold: float = setting(
        1e-6,
        "The paper's v: under inversion an agent is silent where abs(h) is no larger.",
        ge=0,
        le=10,
        when=lambda run: run.analog.precoding == "inversion",
    )
    reals_per_symbol: int = setting(1, "Model elements in each complex symbol.", ge=1, le=2)
    repetitions: Annotated[int, Field(ge=1, le=10_000)] | Literal["slot"] = setting(
        "slot", "OFDM symbols for which a value is held, 1 to 10,000; the paper's is a 'slot'."
    )


def _modulates(run: Any) -> bool:
    return bool(run.waveform.enabled)


class Waveform(Section):
    """The analog uplink as OFDM samples in time, with the transmitters' faults."""

    enabled: bool = setting(False, "Send samples in time, not symbols on subcarriers.")
    timing_offset_s: float | tuple[float, ...] = setting(
        0.0,
        "How late a signal arrives, early if negative: one for all agents, or one each.",
        unit="s",
        when=_modulates,
    )
    frequency_offset_hz: float | tuple[float, ...] = setting(
        0.0,
        "Carrier frequency offset: one for all agents, or one each.",
        unit="Hz",
        when=_modulates,
    )
    offsets: Literal["fixed", "uniform"] = setting(
        "fixed",
        "Whether the offsets are as given, or each agent's is drawn once a seed between plus and "
        "minus the value given.",
        when=_modulates,
    )
    clipping_db: Annotated[float, Field(ge=-20, le=40)] | Literal["off"] = setting(
        "off",
        "The amplifier's peak power over the agent's budget for mean power, -20 to 40.",
        unit="dB",
        when=_modulates,
    )
