"""Hold the NR abstraction to the bit-true chain, on draws and sizes that calibration never saw.

Writes nr_awgn.csv and nr_slots.csv into experiments/results. It adds the rows that are missing, so
it can be stopped and given again; to measure anew, delete them first.
"""

import argparse
import functools
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from calibrate_nr import SYMBOLS, bit_true
from resumable import fill
from scipy import optimize, special

import phy_fl
from phy_fl.phy.digital.formats import formats
from phy_fl.phy.digital.waterfall import waterfall
from phy_fl.settings.digital import MCS_INDICES

SEED, BATCHES = 100, 4

AWGN = [{"subcarriers": 45, "mcs": mcs} for mcs in MCS_INDICES] + [
    {"subcarriers": width, "mcs": mcs} for width in (13, 135, 450) for mcs in (6, 15, 24)
]
SLOTS = [
    {"snr_db": snr_db, "fading": fading, "csi": "perfect", "doppler_hz": 0}
    for snr_db in (0, 10, 20)
    for fading in ("rayleigh", "tdl-c")
] + [
    {"snr_db": 20, "fading": "tdl-c", "csi": "pilots", "doppler_hz": doppler_hz}
    for doppler_hz in (10, 50)
]


def ten_percent_point(subcarriers: int, mcs: int, scale: float) -> dict[str, Any]:
    """Where one block in ten fails in AWGN: on the abstraction's curve, and bit-true."""
    form, rng = formats(subcarriers * SYMBOLS)[mcs], np.random.default_rng([SEED, subcarriers, mcs])
    midpoint_db, spread_db, _ = waterfall(form)
    passing = np.array([0.6, 0.85, 0.9, 0.95]) ** (1 / form.code_blocks)
    low_db, middle_db, abstraction_db, high_db = midpoint_db + spread_db * special.ndtri(passing)
    snrs_db = np.array([low_db, middle_db, high_db])
    batch = max(2, round(scale * min(50, 2250 / subcarriers + 5)))
    fails = bit_true(form, batch, rng)
    snrs = np.repeat(10 ** (snrs_db / 10), BATCHES)
    failed = np.reshape([fails(np.full((batch, 1), snr)) for snr in snrs], (3, -1)).mean(1)

    def misfit(curve: np.ndarray) -> float:
        margin = (snrs_db - curve[0]) / math.exp(curve[1]) - special.ndtri(0.1)
        return -(failed @ special.log_ndtr(-margin) + (1 - failed) @ special.log_ndtr(margin))

    bit_true_db = optimize.minimize(misfit, [abstraction_db, -1.0], method="Nelder-Mead").x[0]
    return {
        "elements": form.elements,
        "abstraction_db": abstraction_db,
        "bit_true_db": bit_true_db,
        "error_db": abstraction_db - bit_true_db,
        "blocks_a_point": batch * BATCHES,
    }


def mean_slots(
    snr_db: int, fading: str, csi: str, doppler_hz: int, scale: float
) -> dict[str, float]:
    """Slots of the default upload by each coding, on the same channels."""
    trials = max(2, round(60 * scale))
    chosen = {"radio.snr_db": snr_db, "fading.model": fading, "csi.kind": csi}
    if fading == "tdl-c":
        chosen |= {"fading.delay_spread_s": 300e-9, "fading.doppler_hz": doppler_hz}
    table = phy_fl.study(
        "upload",
        set=chosen | {"study.trials": trials, "study.seed": SEED},
        sweep={"digital.coding": ["shannon", "nr", "nr_bit_true"]},
    )
    shannon, abstraction, real = table["time_slots"]
    return {
        "shannon": shannon,
        "abstraction": abstraction,
        "bit_true": real,
        "error_percent": 100 * (abstraction / real - 1),
        "bit_true_outage": table["outage"].iloc[-1],
        "uploads": trials,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one rough row of each, not kept")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long")
    options = parser.parse_args()
    end, scale = time.monotonic() + options.seconds, 0.05 if options.quick else 1.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if options.quick else Path(__file__).parent / "results"
        for name, cells, measure in ("slots", SLOTS, mean_slots), ("awgn", AWGN, ten_percent_point):
            sized = functools.partial(measure, scale=scale)
            fill(folder / f"nr_{name}.csv", cells[:1] if options.quick else cells, sized, end)


if __name__ == "__main__":
    main()
