"""Random streams: the published generator, the right distributions, and no repeats."""

import itertools

import numpy as np
import tensorflow as tf
from scipy import stats

from phy_fl.core import streams


def test_fold_is_splitmix64():
    """The first outputs of Vigna's splitmix64.c from state 0."""
    found = streams.fold(tf.constant(0, tf.uint64), tf.range(3)).numpy().tolist()
    assert found == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_draws_have_their_distributions():
    key, count = streams.root(0), 200_000
    z = streams.complex_normal(key, [count]).numpy()
    assert stats.kstest(streams.uniform(key, [count]), "uniform").pvalue > 0.001
    assert stats.kstest(streams.normal(key, [count]), "norm").pvalue > 0.001
    assert stats.kstest(np.abs(z) ** 2, "expon").pvalue > 0.001
    assert stats.kstest(np.angle(z) / (2 * np.pi) + 0.5, "uniform").pvalue > 0.001
    assert abs(np.corrcoef(np.abs(z), np.angle(z))[0, 1]) < 4 / count**0.5


def test_compiled_draws_equal_eager_ones_and_differ_by_seed_round_and_name():
    def draw(seed, round_index):
        keys = (
            streams.fold(streams.root(seed), name, round_index) for name in ("noise", "channel")
        )
        return tf.stack([streams.uniform(key, [4000]) for key in keys])

    compiled = tf.function(draw, jit_compile=True, autograph=False)
    cases = [tuple(map(tf.constant, case)) for case in itertools.product(range(4), range(4))]
    draws = np.concatenate([compiled(*case) for case in cases])
    np.testing.assert_array_equal(draws[-2:], draw(*cases[-1]))
    # Correlation at every lag, since a poor seeding gives one stream shifted.
    spectra = np.fft.rfft((draws - 0.5) * 12**0.5)
    for one, other in itertools.combinations(spectra, 2):
        assert np.abs(np.fft.irfft(one * other.conj())).max() / 4000 < 6 / 4000**0.5
