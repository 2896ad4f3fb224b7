"""Each scheme, link and size: a round through the API, and a short run through the CLI."""

import subprocess
import sys
import tempfile
import time
from typing import Any

import phy_fl
from phy_fl.settings.presets import PRESETS
from phy_fl.studies import STUDIES

PILOTS = {"fading.model": "tdl-c", "csi.kind": "pilots"}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name, {}) for name in PRESETS},
    "TDL-C with pilots": ("A-RLADMM", PILOTS),
    "waveform, static taps": ("A-RLADMM", {"fading.model": "tdl-c", "waveform.enabled": True}),
    "bit-true NR": ("D-RLADMM", {"digital.coding": "nr_bit_true"}),
    "subcarriers x10": ("A-RLADMM-x10", {}),
    "episodes x10": ("A-RLADMM", {"learning.episodes": 50}),
    "horizon x10": ("A-RLADMM", {"task.horizon": 600}),
    "weights x10": ("A-RLADMM", {"task.hidden": [104, 55]}),
    **{
        f"{agents} agents, 5 seen": ("A-RLADMM", {"task.agents": agents, "task.neighbours": 5})
        for agents in (6, 60, 96)
    },
}
BY_CLI = (
    *("A-RLADMM", "D-FRL", "D-RLADMM-nr", "AirDelta", "TDL-C with pilots"),
    *("waveform, static taps", "bit-true NR", "96 agents, 5 seen"),
)
"""The command line adds only start-up and compilation, so one case of each kind is enough."""


def cli_seconds(*words: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "phy_fl", *words, "--out", folder]
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began


def short_run_seconds(scheme: str, keys: dict[str, Any]) -> float:
    options = [f"--set={key}={value}".lower() for key, value in keys.items()]
    return cli_seconds("run", f"--scheme={scheme}", "--seeds=0", "--set=budget.rounds=2", *options)


def api_seconds(scheme: str, keys: dict[str, Any], rounds: int, seeds: int = 1) -> float:
    budget = {"budget.rounds": rounds, "budget.channel_uses": 10**12}
    if scheme in ("ideal", "local-only"):
        del budget["budget.channel_uses"]
    began = time.perf_counter()
    phy_fl.run(schemes=scheme, seeds=range(seeds), set=keys | budget, workers=1)
    return time.perf_counter() - began


def measure(quick: bool) -> list[dict[str, Any]]:
    """A case's rounds are timed for about a second, between two such timings of the default's."""

    def round_ms(scheme: str, keys: dict[str, Any]) -> float:
        short, longer = api_seconds(scheme, keys, 1), api_seconds(scheme, keys, 6)
        rounds = 6 if quick else int(min(max(5 / max(longer - short, 5e-3), 6), 1000))
        return 1e3 * (api_seconds(scheme, keys, 1 + rounds) - short) / rounds

    api_seconds("A-RLADMM", {}, 1)
    rows, before = [], round_ms("A-RLADMM", {})
    for name, (scheme, keys) in list(CASES.items())[: 1 if quick else None]:
        api_seconds(scheme, keys, 6)
        took, after = round_ms(scheme, keys), round_ms("A-RLADMM", {})
        cli_s = short_run_seconds(scheme, keys) if name in BY_CLI else float("nan")
        ratio, before = 2 * took / (before + after), after
        rows.append({"case": name, "ms_a_round": took, "against_default": ratio, "cli_s": cli_s})
    for seeds in [2] if quick else [1, 16, 128]:
        took = 1e3 * api_seconds("A-RLADMM", {}, 20, seeds) / (20 * seeds)
        rows.append(
            {"case": f"{seeds} seeds", "ms_a_round": took, "against_default": took / before}
        )
    phy_fl.stop_workers()
    return rows


def measure_studies(quick: bool) -> list[dict[str, Any]]:
    """Each study with its defaults."""
    rows = []
    for name in list(STUDIES)[: 1 if quick else None]:
        began = time.perf_counter()
        phy_fl.study(name)
        api_s = time.perf_counter() - began
        rows.append({"study": name, "api_s": api_s, "cli_s": cli_seconds("study", name)})
    return rows
