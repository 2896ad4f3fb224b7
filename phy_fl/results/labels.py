"""The words on every plot: for an axis, and for a line or a panel."""

from collections.abc import Mapping
from typing import Any

from phy_fl.config.keys import fields, unit_of
from phy_fl.settings.study import StudySettings

_LABELS = {
    "channel_uses": "Channel uses",
    "time_slots": "Time slots",
    "resource_elements": "Resource elements",
    "energy_j": "Transmit energy (J)",
    "round": "Round",
    "reward": "Reward",
    "reward_normalized": "Normalised reward",
    "reward_unseen": "Normalised reward, unseen",
    "radio.snr_db": "SNR (dB)",
    "task.agents": "Agents",
    "fading.doppler_hz": "Doppler (Hz)",
    "waveform.timing_offset_s": "Timing offset (s)",
    "waveform.frequency_offset_hz": "Frequency offset (Hz)",
}
_CAPTIONS = {
    "scheme": "{}",
    "analog.precoding": "{}",
    "radio.snr_db": "SNR {} dB",
    "radio.subcarriers": "{:,} subcarriers",
    "task.agents": "{} agents",
    "fading.doppler_hz": "Doppler {} Hz",
    "learning.local_iterations": "J = {}",
    "learning.episodes": "M = {}",
    "budget.channel_uses": "{:,} channel uses",
}


def axis_label(column: str) -> str:
    """Words for a swept key, or a column of the rounds or of the summary."""
    cost = column.removesuffix("_to_target")
    if cost != column:
        return f"{axis_label(cost)} to target"
    when, _, rest = column.partition("_")
    if when in ("final", "best") and rest in _LABELS:
        return f"{when.capitalize()} {_LABELS[rest][0].lower()}{_LABELS[rest][1:]}"
    field = fields(StudySettings).get(column)
    unit = unit_of(field) if field else ""
    return _LABELS.get(column, f"{column} ({unit})" if unit else column)


def caption(point: Mapping[str, Any]) -> str:
    """Words for a scheme and the values of swept keys."""
    return ", ".join(
        _CAPTIONS.get(key, f"{key} = {{}}").format(
            int(value) if isinstance(value, float) and value.is_integer() else value
        )
        for key, value in point.items()
    )
