"""A whole search, on least squares."""

from pathlib import Path

import pandas as pd
import pytest

import phy_fl

PROXIMAL = Path(__file__).parents[2] / "docs" / "examples" / "proximal.py"
SEARCH = {
    "schemes": {
        "mine": {"algorithm": f"{PROXIMAL}:Proximal", "link": "ideal", "options.pull": 0.1}
    },
    "seeds": 0,
    "set": {
        "task.kind": "least_squares",
        "learning.local_iterations": 2,
        "learning.optimizer": "sgd",
        "budget.rounds": 150,
        "evaluation.target": 0.7,
    },
    "workers": 1,
}


def test_an_own_scheme_is_tuned_in_two_sittings_into_a_config_that_runs(tmp_path):
    phy_fl.tune(**SEARCH, trials=2, out=tmp_path)
    resumed, unbroken = (
        phy_fl.tune(**SEARCH, trials=5, out=tmp_path),
        phy_fl.tune(**SEARCH, trials=5),
    )
    pd.testing.assert_frame_equal(resumed.trials, unbroken.trials)
    assert resumed.trials["options.pull"].nunique() > 1
    assert "learning.optimizer" not in resumed.trials

    winner = resumed.trials.loc[resumed.trials["loss"].idxmin()]
    assert winner["round_to_hold"] < resumed.trials["round_to_hold"][0]
    again = phy_fl.run(tmp_path / "tuned.toml", seeds=0, workers=1).summary()
    assert again["round_to_hold"].item() == pytest.approx(winner["round_to_hold"])
    assert min(resumed.config["seeds"]) == 100
    with pytest.raises(phy_fl.InputError, match="with other settings, seeds"):
        phy_fl.tune(**SEARCH | {"seeds": 1}, out=tmp_path)


def test_a_trial_that_costs_more_in_one_round_than_the_best_in_all_does_not_end_the_search():
    keys = {"task.kind": "least_squares", "task.features": 80, "evaluation.target": 0.3}
    keys |= {"radio.subcarriers": 12, "learning.optimizer": "sgd", "learning.schedule": "constant"}
    keys |= {"analog.reals_per_symbol": 1, "budget.rounds": 30}
    tuned = phy_fl.tune(
        schemes="COTAF",
        seeds=0,
        set=keys,
        ranges={"analog.repetitions": [1, "slot"]},
        trials=12,
        cost="channel_uses",
        workers=1,
    )
    assert set(tuned.trials["analog.repetitions"]) == {1, "slot"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": "99:101"}, "below 100"),
        ({"trials": 0}, "trials cannot be 0"),
        ({"cost": "latency"}, "latency_s"),
        ({"config": {"sweep": {"radio.snr_db": [0, 1]}}}, "sweep cannot be tuned"),
        ({"set": {"admm.rho": 1}, "ranges": {"admm.rho": "1:2"}}, "both set"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(arguments, message, tmp_path):
    with pytest.raises(phy_fl.InputError, match=message):
        phy_fl.tune(**arguments, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
