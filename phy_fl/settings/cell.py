"""Settings of a cell: where the agents are, and their link budgets in dBm."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from phy_fl.catalogue import may_have, may_read, surely_has
from phy_fl.settings.base import Section, setting

Coordinate = Annotated[float, Field(ge=-1e5, le=1e5)]

STANDARD_RANGE_M = (10.0, 5000.0)
"""The ground distances for which TR 38.901 gives UMi's and UMa's path loss."""

_POWER = "An agent's total power in dBm is cell.power_dbm."
_NOISE = "Noise is -174 dBm/Hz plus cell.noise_figure_db."
_CARRIER = "The carrier frequency is cell.carrier_hz, for cell.path_loss = 'umi' or 'uma'."
_BAND = "The band is radio.subcarriers x radio.spacing_hz wide."
MEANT = {
    **dict.fromkeys(("radio.power_dbm", "radio.tx_power_dbm", "cell.tx_power_dbm"), _POWER),
    **dict.fromkeys(("radio.noise_figure_db", "radio.noise_dbm", "cell.noise_dbm"), _NOISE),
    **dict.fromkeys(("radio.carrier_hz", "radio.carrier_frequency_hz"), _CARRIER),
    **dict.fromkeys(("radio.bandwidth_hz", "cell.bandwidth_hz"), _BAND),
    **dict.fromkeys(("radio.tx_power", "cell.tx_power"), _POWER),
    **dict.fromkeys(("radio.frequency_hz", "cell.frequency_hz"), _CARRIER),
    **dict.fromkeys(
        ("cfo", "radio.cfo", "radio.cfo_hz", "waveform.cfo", "waveform.cfo_hz"),
        "The carrier frequency offset is waveform.frequency_offset_hz.",
    ),
    "radio.radius_m": "The cell's radius is cell.radius_m.",
    "radio.path_loss": "The path-loss model is cell.path_loss.",
    "radio.shadowing_db": "Shadowing is cell.shadowing_db.",
}
"""Keys that users try, and where the setting is whose spelling is too far off to be suggested."""


def is_recorded(run: Any) -> bool:
    """Whether the channel, path loss included, is read from a file."""
    return surely_has(run, "fading", "recorded")


def has_drop(run: Any) -> bool:
    """Whether the agents have places in a cell."""
    return not is_recorded(run) and run.cell.path_loss != "none"


def in_dbm(run: Any) -> bool:
    """Whether the SNR follows from a link budget in dBm, and not from ``radio.snr_db``."""
    return is_recorded(run) or has_drop(run)


def is_standard(run: Any) -> bool:
    """Whether the path loss is one of TR 38.901."""
    return has_drop(run) and run.cell.path_loss in ("umi", "uma")


def _is_log_distance(run: Any) -> bool:
    return has_drop(run) and run.cell.path_loss == "log_distance"


def _is_random(run: Any) -> bool:
    return has_drop(run) and run.cell.positions_m is None


def _compensates(run: Any) -> bool:
    analog = may_read(run, "link", "analog") and may_have(run, "precoding", "weighs_by_gain")
    return in_dbm(run) and analog


def _distance(default: float, description: str) -> Any:
    return setting(default, description, unit="m", ge=1, le=1e5, when=_is_random)


class Cell(Section):
    """One server at the origin, and the agents around it."""

    path_loss: Literal["none", "log_distance", "umi", "uma"] = setting(
        "none",
        "A loss that grows with the logarithm of distance, or the street canyon (UMi) or urban "
        "macro cell (UMa) of 3GPP TR 38.901. Any other key of this table chooses log_distance.",
        when=lambda run: not is_recorded(run),
    )
    radius_m: float = _distance(
        200.0, "Agents are dropped uniformly over the area within this distance, once a seed."
    )
    min_distance_m: float = _distance(10.0, "No agent is dropped closer to the server than this.")
    positions_m: tuple[tuple[Coordinate, Coordinate], ...] | None = setting(
        None, "Each agent's place [x, y], instead of a random drop.", unit="m", when=has_drop
    )
    loss_at_1m_db: float = setting(
        43.3,
        "The path loss at 1 m. The default is that of free space at 3.5 GHz.",
        unit="dB",
        ge=0,
        le=150,
        when=_is_log_distance,
    )
    exponent: float = setting(
        3.0, "The loss grows by 10 x this many dB a decade.", ge=0, le=8, when=_is_log_distance
    )
    shadowing_db: Annotated[float, Field(ge=0, le=20)] | Literal["auto"] = setting(
        "auto",
        "The deviation of log-normal shadowing, 0 to 20, drawn for each agent once a seed. 'auto' "
        "is none with log_distance, and the standard's with UMi and UMa.",
        unit="dB",
        when=has_drop,
    )
    carrier_hz: float = setting(
        3.5e9, "The carrier frequency.", unit="Hz", static=True, ge=5e8, le=1e11, when=is_standard
    )
    line_of_sight: Literal["random", "always", "never"] = setting(
        "random",
        "Whether an agent has a line of sight: drawn once a seed with the standard's probability "
        "at its distance, always or never.",
        when=is_standard,
    )
    power_dbm: float = setting(
        23.0,
        "An agent's total power, spread over the subcarriers that it uses.",
        unit="dBm",
        ge=-80,
        le=100,
        when=in_dbm,
    )
    server_power_dbm: float = setting(
        38.0,
        "The server's total power, spread over the band. It carries control traffic, feedback, "
        "downlink pilots and an analog broadcast.",
        unit="dBm",
        ge=-80,
        le=100,
        when=in_dbm,
    )
    noise_figure_db: float = setting(
        5.0,
        "Every receiver's noise is -174 dBm/Hz plus this.",
        unit="dB",
        ge=0,
        le=60,
        when=in_dbm,
    )
    compensation: float = setting(
        1.0,
        "The share of its path loss in dB that an agent makes up for under conjugate and phase "
        "precoding. At 1 all have the same mean weight; at 0 the nearest dominate the sum.",
        ge=0,
        le=1,
        when=_compensates,
    )

    @model_validator(mode="before")
    @classmethod
    def _any_key_makes_a_cell(cls, table: Any) -> Any:
        if isinstance(table, Mapping) and table:
            return {"path_loss": "log_distance", **table}
        return table


def check_cell(run: Any) -> None:
    """Raise a `ValueError` for places that the path-loss model does not cover."""
    cell, agents = run.cell, run.task.agents
    if not has_drop(run):
        return
    if cell.positions_m is None:
        if cell.min_distance_m > cell.radius_m:
            raise ValueError(
                f"cell.min_distance_m is {cell.min_distance_m:g} and cell.radius_m is "
                f"{cell.radius_m:g}: the radius must be at least as large"
            )
        distances = {"cell.min_distance_m": cell.min_distance_m, "cell.radius_m": cell.radius_m}
    elif len(cell.positions_m) != agents:
        raise ValueError(
            f"cell.positions_m has {len(cell.positions_m)} places: give one [x, y] for each of "
            f"the {agents} of task.agents"
        )
    else:
        places = enumerate(cell.positions_m)
        distances = {f"cell.positions_m[{index}]": math.hypot(*place) for index, place in places}
    nearest_m, farthest_m = STANDARD_RANGE_M if is_standard(run) else (1.0, 1e5)
    for key, distance_m in distances.items():
        if not nearest_m <= distance_m <= farthest_m:
            raise ValueError(
                f"{key} is {distance_m:g} m from the server, and cell.path_loss = "
                f"'{cell.path_loss}' holds from {nearest_m:g} to {farthest_m:g} m"
            )
