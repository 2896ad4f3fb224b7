"""The studies aggregation, estimation and papr, through the public call."""

import numpy as np
import pytest
from scipy import special

import phy_fl


@pytest.mark.parametrize(
    "keys",
    [
        {"analog.precoding": "conjugate"},
        {"analog.precoding": "phase", "analog.reals_per_symbol": 2, "radio.power_db": -3},
        {"analog.precoding": "inversion", "analog.threshold": 0.8, "task.agents": 2},
    ],
)
def test_aggregation_meets_its_closed_forms(keys):
    table = phy_fl.study("aggregation", set=keys, sweep={"radio.snr_db": [-10, 20]})
    for name in "mse", "weighted_mse", "silent":
        np.testing.assert_allclose(table[name], table[f"{name}_closed_form"], rtol=0.02)


def test_aggregation_of_the_users_arrays():
    values = np.outer([1, 2, 3], np.ones(500))
    keys = {"fading.model": "awgn", "study.trials": 200}
    table = phy_fl.study("aggregation", set=keys, sweep={"radio.snr_db": [0]}, values=values)
    # The largest agent sets omega to 1/3, and three agents share the noise.
    assert table["mse"][0] == pytest.approx(1 / 15 / 2 * 9 / 9, rel=0.02)
    assert table["nmse"][0] == pytest.approx(table["mse"][0] / 4)
    assert "mse_closed_form" not in table


def test_estimation_meets_its_closed_forms():
    keys = {"fading.model": "tdl-a", "radio.snr_db": 10, "csi.delay_s": 2e-3}
    sweep = {"csi.estimator": ["least_squares", "lmmse"], "fading.doppler_hz": [0, 50]}
    table = phy_fl.study("estimation", set=keys, sweep=sweep)
    np.testing.assert_allclose(table["nmse"], table["nmse_closed_form"], rtol=0.05)
    raw = table[table["csi.estimator"] == "least_squares"]
    ageing = 2 * (1 - special.j0(2 * np.pi * raw["fading.doppler_hz"] * 2e-3))
    np.testing.assert_allclose(raw["nmse_closed_form"], 0.1 + ageing, rtol=1e-4)


def test_papr_is_near_the_level_crossing_estimate():
    table = phy_fl.study("papr", set={"study.trials": 300}, sweep={"study.papr_db": [8, 9, 10]})
    np.testing.assert_allclose(table["ccdf"], table["ccdf_closed_form"], rtol=0.25)


def test_papr_of_equal_symbols_is_their_number():
    keys = {"fading.model": "awgn", "study.trials": 2}
    sweep = {"study.papr_db": [19.99, 20.01]}
    table = phy_fl.study("papr", set=keys, sweep=sweep, values=np.ones((2, 100)))
    assert list(table["ccdf"]) == [1, 0]
