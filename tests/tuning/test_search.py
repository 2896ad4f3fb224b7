"""What a search may change, and how it judges a trial."""

import math

import numpy as np
import pytest

from phy_fl import InputError
from phy_fl.config.keys import in_effect
from phy_fl.config.plan import make_plan
from phy_fl.tuning import space
from phy_fl.tuning.search import MISSED, Search, Trial, best, ended_too_soon, judge


def schemes(*names, **settings):
    return [variant.settings for variant in make_plan(None, names, 0, settings).variants]


def run(scores):
    rounds = np.arange(len(scores))
    return {"reward": np.array(scores), "cost": 10 * rounds, "diverged": 0 * rounds}


def test_the_loss_is_the_mean_logarithm_of_the_cost_to_hold():
    trial = judge({}, [run([0] + [1] * 5), run([0] * 4 + [1] * 5)], "reward", 0.9, "cost")
    assert (trial.held, trial.cost, trial.loss) == pytest.approx((2, 20, math.log(20)))


def test_dips_cost_more_and_a_miss_costs_most_however_little_it_spent():
    steady, dipping, near, far = (
        judge({}, [run([0, *scores])], "reward", 0.9, "cost").loss
        for scores in ([1] * 15, [1] * 14 + [0], [0.81] * 5, [0.45] * 5)
    )
    assert dipping - steady == pytest.approx(math.log(1.5))
    assert (near, far) == pytest.approx((MISSED + 1.1, MISSED + 1.5))


def test_one_miss_in_four_counts_as_eight_times_the_cost_and_two_as_no_result():
    holding, missing = run([0] + [1] * 5), run([0] * 6)
    one, two = (
        judge({}, [holding] * (4 - misses) + [missing] * misses, "reward", 0.9, "cost").loss
        for misses in (1, 2)
    )
    assert one == pytest.approx(np.log([10, 10, 10, 80]).mean())
    assert two > MISSED


def test_a_scheme_that_cannot_use_reciprocity_gets_the_rest_of_the_lean_format():
    (scheme,) = schemes("FedAvg-PC", **{"csi.kind": "pilots"})
    search = Search(scheme, space.usual_space(scheme, [scheme]))
    lean = search.propose([Trial(search.propose([]), 9, 1, 1)])
    assert (lean["radio.subcarriers"], lean["csi.acquisition"]) == (12, "feedback")


def test_a_share_that_is_far_too_large_is_found_within_a_dozen_trials():
    (scheme,) = schemes("TopK-EF")
    search, trials = Search(scheme, space.usual_space(scheme, [scheme])), []
    for _ in range(12):
        chosen = search.propose(trials)
        trials.append(Trial(chosen, abs(math.log(chosen["compression.share"] / 0.006)), 1, 1))
    assert best(trials).loss < math.log(1.5)


def test_runs_that_were_cut_short_at_a_cheap_target_get_their_whole_budget():
    assert ended_too_soon([run([0, 1, 1, 1])], "reward", 0.9, "cost", to_beat=15)
    assert not ended_too_soon([run([0, 0, 1, 1])], "reward", 0.9, "cost", to_beat=15)
    assert not ended_too_soon([run([0, 1, 0, 0, 0, 0])], "reward", 0.9, "cost", to_beat=15)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        (
            "FedAvg-Q",
            {"digital.bits": 5, "digital.outage_rate": 0.5, "delta.server_momentum": 0.95},
        ),
        ("COTAF", {"analog.repetitions": 3, "learning.schedule": "step", "radio.subcarriers": 8}),
        ("BLCD", {"learning.optimizer": "adamw", "compression.share": 1e-4}),
    ],
)
def test_the_first_trial_is_the_scheme_as_it_was_given(name, given):
    (scheme,) = schemes(name, **given)
    search = Search(scheme, space.usual_space(scheme, [scheme, *schemes("COTAF")]))
    assert in_effect(search.settings(search.propose([]))) == in_effect(scheme)


def test_any_key_may_be_left_out_of_a_search():
    (scheme,) = schemes("COTAF")
    usual = space.usual_space(scheme, [scheme])
    for keys in (["learning.optimizer"], ["learning.rate"], ["analog.repetitions"]):
        search, trials = Search(scheme, {key: usual[key] for key in keys}), []
        for number in range(6):
            trials.append(Trial(search.propose(trials), number, 1, 1))
        assert any(trial.chosen != trials[0].chosen for trial in trials)


def test_a_narrower_band_keeps_the_total_power():
    (scheme,) = schemes("COTAF")
    assert space.with_choices(scheme, {"radio.subcarriers": 27}).radio.snr_db == 30


def test_a_scheme_with_one_step_a_round_gets_as_many_episodes_and_only_once():
    given = schemes("A-RLADMM", "A-FRL")
    equal = [space.with_equal_work(one, given, {}) for one in given]
    assert [one.learning.episodes for one in equal] == [5, 150]
    assert [space.with_equal_work(one, equal, {}) for one in equal] == equal


def test_ours_has_no_freedom_that_a_rival_lacks_but_how_much_it_sends():
    ours, *rivals = every = schemes("AirDelta", "COTAF", "BAA", "A-RLADMM", "A-FRL")
    for rival in rivals:
        theirs = space.usual_space(rival, every)
        assert space.usual_space(ours, every).keys() - theirs.keys() == {"delta.subspace"}


@pytest.mark.parametrize("name", ["AirDelta", "D-RLADMM", "local-only"])
def test_a_search_finds_a_known_optimum_and_never_repeats_a_trial(name):
    (scheme,) = schemes(name)
    search, trials = Search(scheme, space.usual_space(scheme, [scheme])), []
    optimum = 4 * scheme.learning.rate
    for _ in range(24):
        chosen = search.propose(trials)
        trials.append(Trial(chosen, abs(math.log(chosen["learning.rate"] / optimum)), 1, 1))
    assert best(trials).loss < math.log(1.5)
    assert len({repr(in_effect(search.settings(trial.chosen))) for trial in trials}) == 24


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"admm.rho": "2:1"}, "LOW:HIGH"),
        ({"admm.rho": [1]}, "two choices"),
        ({"admm.rho": "0:1"}, "above 0"),
        ({"lazy.history": "1:9"}, "no effect"),
    ],
)
def test_a_bad_range_is_refused(ranges, message):
    with pytest.raises(InputError, match=message):
        space.check_ranges(space.given_space(ranges), schemes("A-RLADMM"))


def test_the_lean_format_is_tried_again_once_the_target_is_held():
    (scheme,) = schemes("BLCD")
    search, trials = Search(scheme, space.usual_space(scheme, [scheme])), []
    for loss, held in (MISSED + 0.2, 0), (MISSED + 0.3, 0), (14, 1):
        trials.append(Trial(search.propose(trials), loss, held, 1))
    assert [trial.chosen["radio.subcarriers"] for trial in trials] == [270, 12, 270]
    lean = {"radio.subcarriers": 12, "analog.reals_per_symbol": 2}
    assert (
        search.propose(trials).items()
        >= (lean | {"compression.share": trials[2].chosen["compression.share"]}).items()
    )
