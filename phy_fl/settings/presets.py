"""The named schemes: each is an algorithm, a link and the settings that differ from the default."""

from typing import Any

_ANALOG_ADMM = {"algorithm": "admm", "link": "analog", "radio.downlink": "analog"}

PRESETS: dict[str, dict[str, Any]] = {
    "A-RLADMM": _ANALOG_ADMM,
    "A-RLADMM-2phase": _ANALOG_ADMM | {"admm.new_channel": "two_phase"},
    "D-RLADMM": {"algorithm": "admm", "link": "digital"},
    "A-FRL": {"algorithm": "gradient", "link": "analog", "analog.precoding": "inversion"},
    "D-FRL": {"algorithm": "gradient", "link": "digital"},
    "RL-LAPG": {"algorithm": "lazy", "link": "digital"},
    "eps-greedy": {"algorithm": "gradient", "link": "digital", "learning.estimator": "q_learning"},
    "local-only": {"algorithm": "local", "link": "ideal", "budget.rounds": 100},
    "ideal": {"algorithm": "admm", "link": "ideal", "budget.rounds": 100},
    "D-RLADMM-nr": {"algorithm": "admm", "link": "digital", "digital.coding": "nr"},
}

PAPER_SCHEMES = tuple(PRESETS)[:7]
