"""The time of an A-RLADMM round on each realistic analog link, over that of a default round."""

import statistics
import time
from typing import Any

from phy_fl.config.keys import build
from phy_fl.orchestrator.startup import load_tensorflow
from phy_fl.settings.presets import PRESETS
from phy_fl.settings.run import Settings

TAPS: dict[str, Any] = {"fading.model": "tdl-c"}
LINKS: dict[str, dict[str, Any]] = {
    "default": {},
    "TDL-C with pilots": TAPS | {"csi.kind": "pilots"},
    "TDL-C as a waveform": TAPS | {"waveform.enabled": True, "waveform.clipping_db": 10.0},
}


def measure(quick: bool = False) -> list[dict[str, object]]:
    """Time short runs on each link in turn. The first of each, which compiles, is left out."""
    load_tensorflow()
    from phy_fl.orchestrator.rounds import advance

    rounds, repeats = (5, 1) if quick else (40, 5)
    seconds: dict[str, list[float]] = {name: [] for name in LINKS}
    for seed in range(1 + repeats):
        for name, keys in LINKS.items():
            settings = build(Settings, PRESETS["A-RLADMM"] | keys | {"budget.rounds": rounds})
            began = time.perf_counter()
            advance(settings, seed, None, seconds=3600)
            seconds[name].append(time.perf_counter() - began)
    ms = {name: 1e3 * statistics.median(taken[1:]) / rounds for name, taken in seconds.items()}
    return [
        {"benchmark": f"round, {name}", "ms": taken, "over_default": taken / ms["default"]}
        for name, taken in ms.items()
    ]


if __name__ == "__main__":
    print(*measure(), sep="\n")
