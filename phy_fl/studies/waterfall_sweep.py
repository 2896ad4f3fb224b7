"""The SNRs at which the block error rate of an MCS is worth measuring."""

import csv
import math
from typing import Any

from phy_fl.settings.digital import WATERFALLS


def across_waterfall(settings: Any) -> list[float]:
    """SNRs in dB around where the calibration found half of the MCS's blocks failing."""
    rows = csv.DictReader(WATERFALLS.read_text().splitlines())
    midpoint_db = min(float(r["midpoint_db"]) for r in rows if int(r["mcs"]) == settings.study.mcs)
    midpoint_db -= 10 * math.log10(settings.radio.antennas)
    if settings.fading.model == "awgn" and settings.csi.kind == "perfect":
        return [(round(4 * midpoint_db) + step) / 4 for step in range(-2, 7)]
    return [round(midpoint_db) + step for step in (0, 1, 2, 3, 4, 5, 6, 9, 12)]
