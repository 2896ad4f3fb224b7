"""The commands that list settings and scenarios."""

import tomllib

import pytest
from typer.testing import CliRunner

from phy_fl import InputError
from phy_fl.cli import app
from phy_fl.config.plan import make_plan
from phy_fl.scenarios import scenario_names


def printed(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).output


def test_a_setting_is_listed_with_its_default_unit_and_limits():
    text = " ".join(printed("settings", "Doppler").split())
    assert "fading.doppler_hz = 10.0 Hz" in text and "at least 0, at most 5000" in text
    assert "admm.rho" not in text and "admm.rho = 0.6" in printed("settings")


@pytest.mark.parametrize(
    ("word", "key"), [("quantization", "digital.bits"), ("CFO", "waveform.frequency_offset_hz")]
)
def test_another_word_for_a_thing_finds_its_setting(word, key):
    assert key in printed("settings", word) and "cell.carrier_hz" not in printed("settings", word)


def test_a_word_that_finds_nothing_gets_a_near_one():
    with pytest.raises(InputError, match=r"radio\.snr_db"):
        printed("settings", "radio.snrdb")


@pytest.mark.parametrize("name", scenario_names())
def test_a_printed_scenario_is_a_config_for_the_same_runs(name):
    assert name in printed("scenario")
    copy = tomllib.loads(printed("scenario", name))
    assert make_plan(copy).variants == make_plan(scenario=name).variants


def test_the_scenario_paper_is_the_default_run():
    assert make_plan(scenario="Paper") == make_plan()
