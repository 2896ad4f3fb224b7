"""What a worker hands back for a run. Plain arrays, so reading it needs no TensorFlow."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Status = Literal["running", "finished", "diverged"]


@dataclass(frozen=True)
class Progress:
    """A stretch of one run.

    Attributes:
        status: ``finished`` holds for the budget that was given; under a larger one the run goes
            on from `checkpoint`. ``diverged`` is final.
        checkpoint: All that is needed to go on. ``round`` is the rounds done, ``channel_uses``
            what they cost, and ``model`` the last finite global model.
        rows: This stretch's evaluated rounds, an array for each column. The run's last round is
            always there, also off the ``evaluation.every`` grid; such a row is void once the run
            goes on. A diverged run ends on a row whose rewards are NaN.
    """

    status: Status
    checkpoint: dict[str, np.ndarray]
    rows: dict[str, np.ndarray]
