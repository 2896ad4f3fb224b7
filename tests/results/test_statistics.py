import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import phy_fl
from phy_fl.results.statistics import mean_with_interval, median_with_interval


def run(seed, costs, rewards, scheme="S", **swept):
    costs = np.array(costs)
    return pd.DataFrame(
        {
            "scheme": scheme,
            "seed": seed,
            "round": np.arange(len(costs)),
            **dict.fromkeys(["time_slots", "channel_uses", "resource_elements"], costs),
            "energy_j": costs / 2,
            **dict.fromkeys(["reward", "reward_normalized", "reward_unseen"], rewards),
            "aggregation_nmse": 0.0,
            **swept,
            "diverged": np.isnan(rewards),
        }
    )


def results(*runs):
    return phy_fl.Results(pd.concat(runs))


@pytest.mark.parametrize("count", [2, 8, 17, 33])
def test_the_mean_and_its_interval_match_scipy(count):
    values = np.random.default_rng(count).normal(size=count)

    def trimmed(sample, axis):
        return stats.trim_mean(sample, 0.25, axis)

    expected = stats.bootstrap([values], trimmed, method="percentile", rng=1).confidence_interval
    mean, *interval = mean_with_interval(values[None])[0]
    assert mean == pytest.approx(trimmed(values, 0))
    assert interval == pytest.approx(list(expected), abs=0.08 * np.ptp(expected))


def test_the_intervals_cover_the_truth_about_as_often_as_they_claim():
    samples = np.random.default_rng(0).normal(size=(400, 32))
    for estimates in (mean_with_interval(samples), [*map(median_with_interval, samples)]):
        _, low, high = np.transpose(estimates)
        assert 0.9 < np.mean((low < 0) & (high > 0)) < 0.98


def test_a_curve_holds_the_last_completed_round_and_never_looks_ahead():
    curves = results(run(0, [0, 10, 20], [0, 0.2, 1]), run(1, [0, 15], [0, 0.6])).curves()
    assert curves["channel_uses"].tolist() == [0, 10, 15, 20]
    assert curves["reward_normalized"].tolist() == pytest.approx([0, 0.1, 0.4, 0.8])


def test_a_thinned_curve_keeps_its_ends_and_true_values():
    costs = np.arange(5000) * 3
    curves = results(run(0, costs, costs / 15_000)).curves()
    assert len(curves) <= 200
    assert curves["channel_uses"].iloc[[0, -1]].tolist() == [0, 14_997]
    np.testing.assert_allclose(curves["reward_normalized"], curves["channel_uses"] / 15_000)


def test_runs_that_miss_the_target_count_as_infinitely_costly():
    hits = [run(0, [0, 10, 20], [0, 0.95, 0.5]), run(1, [0, 30], [0, 0.9])]
    misses = [run(seed, [0, 5], [0, 0.89]) for seed in (2, 3, 4)]
    most = results(*hits, misses[0]).summary().iloc[0]
    assert (most["reached"], most["seeds"], most["channel_uses_to_target"]) == (2, 3, 30)
    assert most["channel_uses_to_target_high"] == np.inf
    few = results(*hits, *misses)
    assert few.summary()["channel_uses_to_target"].item() == np.inf
    assert "not reached" in str(few) and "2/5" in str(few)


def test_a_diverged_run_stays_in_the_statistics():
    found = results(
        run(0, [0, 1, 2], [0, 0.6, 0.6]),
        run(1, [0, 1], [0.1, np.nan]),
        run(2, [0, 1, 2], [0, -0.3, np.nan]),
    )
    row = found.summary().iloc[0]
    assert (row["seeds"], row["diverged"]) == (3, 2)
    assert row["final_reward_normalized"] == pytest.approx((0.6 + 0 - 0.3) / 3)
    assert found.curves()["reward_normalized"].iloc[-1] == pytest.approx(0.1)
    assert "Diverged" in str(found)


def test_a_smaller_budget_judges_the_rounds_it_could_pay_for():
    row = results(run(0, [0, 10, 20], [0, 0.5, 1])).summary(0.5, {"channel_uses": 19}).iloc[0]
    assert (row["final_reward_normalized"], row["channel_uses_to_target"]) == (0.5, 10)


def test_a_task_with_no_normalised_reward_is_shown_by_its_reward():
    found = results(run(0, [0, 10], [-40.0, -25.0]).assign(reward_normalized=np.nan))
    assert "-25.00" in str(found)
    assert found.plot().axes[0].lines[0].get_ydata().tolist() == [-40, -25]


def test_a_scheme_that_spends_nothing_is_a_level_and_gives_its_rounds():
    found = results(run(0, [0, 10], [0, 0.5]), run(0, [0, 0, 0], [0, 0.5, 0.95], "free"))
    level = found.plot().axes[0].lines[1]
    assert (level.get_label(), list(level.get_ydata())) == ("free (nothing spent)", [0.95, 0.95])
    assert "none spent; 2 rounds" in str(found)


def test_a_sweep_is_plotted_against_its_key():
    found = results(*(run(0, [0, 1], [0, snr / 40], **{"radio.snr_db": snr}) for snr in (20, 10)))
    assert found.plot("radio.snr_db").axes[0].lines[0].get_xydata().tolist() == [
        [10, 0.25],
        [20, 0.5],
    ]
    missed = found.plot("radio.snr_db", "channel_uses_to_target").axes[0].lines[1]
    assert list(missed.get_xdata()) == [10, 20]
    with pytest.raises(phy_fl.InputError, match="Did you mean time_slots"):
        found.plot("slots")


def test_labels_stay_text_through_the_csv_and_the_plot(tmp_path):
    labels = ["NA", "1", 'a, "b" $\\bad$']
    saved = results(*(run(0, [0, 1], [0, 0.5], label) for label in labels))
    saved.save(tmp_path)
    assert phy_fl.load(tmp_path).summary()["scheme"].tolist() == labels
    first = [path.read_bytes() for path in phy_fl.plot(tmp_path, "energy_j")]
    assert first[0].startswith(b"\x89PNG") and first[1].startswith(b"%PDF")
    assert [path.read_bytes() for path in phy_fl.plot(tmp_path, "energy_j")] == first


@pytest.mark.parametrize("content", ["", "scheme,seed\nS,0\n", "scheme;seed;round\nS;0;0\n"])
def test_a_damaged_table_is_refused(content, tmp_path):
    (tmp_path / "rounds.csv").write_text(content)
    with pytest.raises(phy_fl.InputError, match="not as phy-fl wrote it"):
        phy_fl.load(tmp_path)


def test_a_run_that_diverges_has_reached_its_target_but_not_held_it():
    rounds = run(0, 10 * np.arange(8), [0, 1, 1, 1, 1, 1, 1, np.nan])
    row = results(rounds.assign(diverged=[False] * 7 + [True])).summary().iloc[0]
    assert (row["reached"], row["held"], row["channel_uses_to_hold"]) == (1, 0, np.inf)


def test_a_target_is_held_from_the_first_of_five_evaluations_in_a_row():
    rewards = [0, 0.95, 0.95, 0.5, 0.9, 0.9, 0.9, 0.9, 0.9, 0.2, 1, 1, 1]
    row = results(run(0, 10 * np.arange(13), rewards)).summary().iloc[0]
    assert (row["channel_uses_to_target"], row["channel_uses_to_hold"]) == (10, 40)
    assert (row["held"], row["round_to_hold"], row["below_after_hold"]) == (1, 4, 0.25)
    short = results(run(0, 10 * np.arange(8), rewards[:8])).summary().iloc[0]
    assert (short["reached"], short["held"], short["channel_uses_to_hold"]) == (1, 0, np.inf)


@pytest.mark.parametrize("seed", range(20))
def test_the_round_of_holding_matches_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    rewards = (rng.random(rng.integers(2, 30)) < 0.75).astype(float)
    streaks = [i for i in range(len(rewards) - 4) if all(rewards[i : i + 5])]
    row = results(run(0, np.arange(len(rewards)), rewards)).summary().iloc[0]
    assert row["round_to_hold"] == (streaks[0] if streaks else np.inf)


def test_a_target_refers_to_whatever_the_task_scores():
    rounds = run(0, [0, 10, 20], [20.0, 480.0, 500.0]).assign(reward_normalized=np.nan)
    assert results(rounds).summary(target=475)["channel_uses_to_target"].item() == 10
    assert np.isnan(results(rounds).summary()["reached"].item())
    config = {"evaluation": {"target": 475}, "scheme": {"T": {"evaluation.target": 490}}}
    both = phy_fl.Results(pd.concat([rounds, rounds.assign(scheme="T")]), config)
    assert both.summary()["channel_uses_to_target"].tolist() == [10, 20]


def test_a_target_beyond_a_unit_scale_is_refused_unless_the_bare_reward_is_chosen():
    found = results(run(0, [0, 10], [0, 0.5]).assign(reward=[0, 150]))
    with pytest.raises(phy_fl.InputError, match="reward_normalized, which is at most 1"):
        found.summary(target=100)
    assert found.summary(target=100, score="reward")["reached"].item() == 1


def test_an_accuracy_equal_to_the_target_meets_it_and_is_plotted_under_its_name():
    found = results(run(0, [0, 10], [0, 0.5]).assign(accuracy=np.float32([0.1, 0.7])))
    assert found.summary(target=0.7)["reached"].item() == 1
    assert found.plot().axes[0].get_ylabel() == "Test accuracy"


def test_any_column_is_summarised_and_plotted_against_any_cost():
    found = results(run(0, [0, 1, 2], [0, 0, 0]).assign(mine=[np.nan, 2, 4], latency_s=[0, 1, 3]))
    assert found.summary()[["final_mine", "mean_mine"]].to_numpy().tolist() == [[4, 3]]
    axes = found.plot("latency_s", "mine").axes[0]
    assert axes.lines[0].get_xydata()[1:].tolist() == [[1, 2], [3, 4]]
    assert (axes.get_xlabel(), axes.lines[0].get_drawstyle()) == ("Latency (s)", "steps-post")
    assert found.plot("round", "mine").axes[0].lines[0].get_drawstyle() == "default"


def test_a_seed_with_no_value_is_not_trimmed_away():
    assert np.isnan(mean_with_interval(np.array([[1, 2, 3, np.nan]]))[0, 0])


def test_the_latex_table_escapes_labels():
    text = results(run(0, [0, 1200], [0, 0.95], r"a_b & 50% \x")).latex()
    assert r"a\_b \& 50\% {\textbackslash}x & 1 & 0.95 & 1,200 & 1/1 & not held" in text
    assert r"\toprule" in text and "Final normalised reward" in text
    assert text.startswith("% Over seeds: interquartile mean of the normalised reward")


def test_the_latex_table_is_ascii_with_headings_in_words():
    runs = [run(seed, [0, 12], [0, seed % 3], "ε<1") for seed in range(5)]
    text = results(*(one.assign(**{"radio.snr_db": -10.0}) for one in runs)).latex()
    assert text.isascii() and r"\varepsilon" in text and r"\ensuremath{<}1 & -10 &" in text
    assert "SNR (dB)" in text and r"\infty" in text


@pytest.mark.parametrize("score", ["loss", "aggregation_nmse", "energy_j", "seed"])
def test_a_target_cannot_refer_to_a_column_in_which_more_is_not_better(score):
    with pytest.raises(phy_fl.InputError, match=score):
        results(run(0, [0, 1], [0, 1]).assign(loss=[2, 1])).table(target=0.3, score=score)


def test_an_interval_with_no_upper_end_is_drawn_and_a_count_can_be_plotted():
    runs = [run(seed, [0, 12], [0, seed % 3]).assign(uploads=[0, 6]) for seed in range(5)]
    swept = results(*(one.assign(**{"radio.snr_db": snr}) for snr in (0, 9) for one in runs))
    figure = swept.plot("radio.snr_db", "channel_uses_to_target")
    figure.draw_without_rendering()
    axes = figure.axes[0]
    tips = [arrow.arrow_patch.get_window_extent().y1 for arrow in axes.texts]
    assert tips == pytest.approx([axes.bbox.y1] * 2, abs=5)
    assert list(swept.plot("radio.snr_db", "uploads").axes[0].lines[0].get_ydata()) == [6, 6]


def test_the_closing_table_shows_unequal_treatment_only_where_there_is_some():
    runs = [run(0, [0, 1], [0, 1], name).assign(samples=[0, 90]) for name in "AB"]
    schemes = {"A": {"link": "analog", "analog.repetitions": 1}, "B": {"link": "analog"}}
    config = {"analog": {"repetitions": 1}, "scheme": schemes}
    assert "differ" not in str(phy_fl.Results(pd.concat(runs), config))
    runs[1]["samples"] *= 30
    text = str(phy_fl.Results(pd.concat(runs), config | {"analog": {"repetitions": "slot"}}))
    assert re.search(r"A +90 +1\nB +2,700 +a whole slot", text)


@pytest.mark.parametrize(
    ("config", "title"),
    [
        ({"budget": {"rounds": 9}}, "Channel uses"),
        ({"budget": {"latency_s": 1}}, "Latency (s)"),
        ({"scheme": {"S": {"csi.kind": "pilots", "budget.rounds": 9}}}, "Total REs"),
        ({"csi": {"kind": "pilots"}, "budget": {"channel_uses": 9}}, "Channel uses"),
    ],
)
def test_the_table_shows_the_budgets_cost_or_else_the_one_that_holds_the_pilots(config, title):
    rounds = run(0, [0, 1], [0, 1]).assign(latency_s=[0, 1], total_resource_elements=[0, 2])
    assert f"{title} to 0.9" in phy_fl.Results(rounds, config).table()
