"""Block error rate against SNR, from the table that ``experiments/calibrate_nr.py`` measures.

In AWGN a code block fails with probability ``Q((snr_db - midpoint_db) / spread_db)``.
"""

import functools
from typing import NamedTuple

import numpy as np

from phy_fl.phy.digital.formats import Format
from phy_fl.settings.digital import WATERFALLS


class Waterfall(NamedTuple):
    midpoint_db: float
    spread_db: float
    beta: float
    """EESM's parameter, which turns a faded block's SINRs into one SNR."""


def shannon_limit_db(efficiency: np.ndarray | float) -> np.ndarray:
    """The SNR at which capacity is `efficiency` bits in a resource element."""
    return 10 * np.log10(np.exp2(efficiency) - 1)


def waterfall(form: Format) -> Waterfall:
    """The curve of one of the format's code blocks.

    Within each measured series of block lengths, the gap to the Shannon limit is interpolated over
    the true code rate. Between series it is linear in ``1 / sqrt(length)``, as the loss of a short
    code is.
    """
    table = _table()
    rows = table[table["order"] == form.order]
    shortness, gaps_db, spreads_db = np.array(
        sorted(_at_rate(rows[rows["series"] == name], form) for name in np.unique(rows["series"]))
    ).T
    own = form.code_block_elements**-0.5
    return Waterfall(
        float(shannon_limit_db(form.efficiency) + np.interp(own, shortness, gaps_db)),
        float(np.interp(own, shortness, spreads_db)),
        float(np.nanmean(rows["beta"][rows["mcs"] == form.mcs])),
    )


def _at_rate(series: np.ndarray, form: Format) -> list[float]:
    series = np.sort(series, order="efficiency")
    gap_db = series["midpoint_db"] - shannon_limit_db(series["efficiency"])
    columns = series["elements"] ** -0.5, gap_db, series["spread_db"]
    return [np.interp(form.efficiency, series["efficiency"], column) for column in columns]


@functools.cache
def _table() -> np.ndarray:
    return np.genfromtxt(WATERFALLS.read_text().splitlines(), delimiter=",", names=True)
