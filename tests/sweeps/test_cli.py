import re
import subprocess
import sys

import pandas as pd
import pytest

import phy_fl

COLUMNS = (
    "scheme,seed,round,time_slots,channel_uses,resource_elements,energy_j,reward,"
    "reward_normalized,reward_unseen,aggregation_nmse,radio.snr_db,"
)


def cli(words, folder):
    """The finished process, the packages that it imported, and the rest of its standard error."""
    command = [sys.executable, "-X", "importtime", "-m", "phy_fl", *words.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    imported = set(re.findall(r"^import time:.*\| +(\w+)", done.stderr, re.MULTILINE))
    return done, imported, re.sub(r"^import time:.*\n", "", done.stderr, flags=re.MULTILINE)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    words = (
        "run --scheme a-rladmm --seeds 1,5 --set budget.channel_uses=2500 "
        "--sweep radio.snr_db=-10,20 --workers 1"
    )
    command = [sys.executable, "-m", "phy_fl", *words.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (out,) = (folder / "results").iterdir()
    return done, out, words


def test_a_run_prints_progress_and_its_table_and_nothing_of_tensorflow(ran):
    done, out, _ = ran
    assert re.fullmatch(r"(\d+% of 4 runs after \d+ s\n)+", done.stderr)
    assert re.search(r"A-RLADMM +-10 .* not reached +0/2", done.stdout)
    assert out.name in done.stdout


def test_a_run_writes_the_promised_files(ran):
    _, out, _ = ran
    assert (out / "rounds.csv").read_text().startswith(COLUMNS)
    assert pd.read_csv(out / "rounds.csv")["channel_uses"].tolist() == [0, 810, 1620, 2430] * 4
    assert "tensorflow" in (out / "versions.toml").read_text()
    plots = [
        f"reward_normalized_vs_{x}.{kind}"
        for x in ("channel_uses", "radio.snr_db")
        for kind in ("png", "pdf")
    ]
    assert {"summary.csv", "config.toml", *plots} < {path.name for path in out.iterdir()}
    assert phy_fl.load(out).model("A-RLADMM", 5).shape == (750,)


def test_the_same_command_finds_its_folder_and_has_nothing_to_do(ran):
    first, out, words = ran
    done, imported, errors = cli(words, out.parents[1])
    assert (done.stdout, errors) == (first.stdout, "")
    assert "tensorflow" not in imported


def test_plot_draws_other_axes_without_tensorflow(ran):
    _, out, _ = ran
    done, imported, _ = cli("plot . --x energy_j --x round --y reward_unseen", out)
    assert done.stdout.split() == [
        f"reward_unseen_vs_{x}.{kind}" for x in ("energy_j", "round") for kind in ("png", "pdf")
    ]
    assert "matplotlib" in imported and "tensorflow" not in imported


def test_paths_move_at_most_one_cell_a_step(ran):
    figure = phy_fl.plot_paths(phy_fl.load(ran[1]), seed=5, at={"radio.snr_db": 20})
    paths = [line.get_xydata() for line in figure.axes[0].lines[::2]]
    assert [len(path) for path in paths] == [61] * 6
    assert all(0 < abs(path[1:] - path[:-1]).max() < 1.001 for path in paths)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--help", 0, "study"),
        ("run --set radio.snr=3", 2, "Did you mean radio.snr_db?"),
        ("run --workers 0", 2, "workers cannot be 0"),
        ("run nowhere.toml", 2, "Cannot read nowhere.toml"),
    ],
)
def test_help_and_bad_input_load_nothing_heavy_and_write_nothing(words, status, message, tmp_path):
    done, imported, errors = cli(words, tmp_path)
    assert done.returncode == status
    assert message in done.stdout + errors and "Traceback" not in errors
    assert not imported & {"tensorflow", "pandas", "matplotlib"}
    assert not list(tmp_path.iterdir())


def test_a_failed_import_of_tensorflow_shows_what_it_printed(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import os; os.write(2, b'the cause'); 1 / 0")
    script = "from phy_fl.startup import load_tensorflow; load_tensorflow()"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert "the cause" in done.stderr and "ZeroDivisionError" in done.stderr
