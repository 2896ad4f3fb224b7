"""The channel itself, as a function of seed and time."""

from typing import NamedTuple

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.phy import grid, multipath, waveform
from phy_fl.settings.radio import has_taps
from phy_fl.settings.run import Settings

FOR_GOOD = 2**31 - 1


class Realization(NamedTuple):
    """The channel at one moment."""

    response: tf.Tensor
    """Complex ``[agents, antennas, subcarriers]``, path gain included."""
    impulse: waveform.Impulse | None
    """The same in time, if the waveform is on."""


def last_change(settings: Settings, round_index: tf.Tensor, every: int = 1) -> tf.Tensor:
    """The round in which the channel last changed, if a moving one is looked at `every` rounds."""
    fading = settings.fading
    if has_taps(settings):
        hold = tf.where(fading.doppler_hz > 0, every, FOR_GOOD)
    else:
        hold = FOR_GOOD if fading.model == "awgn" else fading.coherence_rounds or FOR_GOOD
    return round_index - round_index % tf.cast(hold, round_index.dtype)


def realize(
    settings: Settings, key: streams.Key, round_index: tf.Tensor, earlier_s: float = 0.0
) -> Realization:
    """The channel that a round's data meet, or as it was `earlier_s` before them."""
    fading, radio = settings.fading, settings.radio
    amplitude = tf.sqrt(grid.path_gain(settings))[:, None, None]
    links = [settings.task.agents, radio.antennas]
    if fading.model in ("rayleigh", "rician"):
        key = streams.fold(key, last_change(settings, round_index))
        response = streams.complex_normal(key, [*links, radio.subcarriers])
        if fading.model == "rician":
            k_factor = grid.from_db(fading.k_factor_db)
            direct = grid.phasor(streams.uniform(streams.fold(key, "direct"), [*links, 1]))
            response += grid.scaled(direct, tf.sqrt(k_factor))
            amplitude *= tf.math.rsqrt(1 + k_factor)
        return Realization(grid.scaled(response, amplitude), None)
    if has_taps(settings):
        time_s = tf.cast(round_index, tf.float64) * _double(fading.round_interval_s)
        gains = multipath.path_gains(settings, key, time_s - _double(earlier_s))
    else:
        gains = tf.ones([*links, 1], tf.complex64)
    gains = grid.scaled(gains, amplitude)
    impulse = None
    if settings.waveform.enabled:
        impulse = waveform.impulse(settings, gains, streams.fold(key, "offsets"), earlier_s)
    return Realization(multipath.frequency_response(settings, gains), impulse)


def _double(setting: float) -> tf.Tensor:
    """By way of ``float32``, so that a number and the tensor traced for it give the same time."""
    return tf.cast(tf.cast(setting, tf.float32), tf.float64)
