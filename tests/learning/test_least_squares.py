"""A-FADMM reaches an optimum that NumPy finds from the pooled data."""

import numpy as np
import pytest

from phy_fl.orchestrator.rounds import advance
from phy_fl.tasks.least_squares import LeastSquaresTask

NOISELESS = {"task.kind": "least_squares", "radio.snr_db": 200.0, "budget.channel_uses": 10**9}


@pytest.fixture
def error(configure):
    def relative_error(scheme, keys, seed=0):
        settings = configure(scheme, NOISELESS | {"budget.rounds": 1000} | keys)
        _, (inputs, targets, _) = LeastSquaresTask(settings).draw(seed)
        pooled = np.float64(inputs).reshape(-1, inputs.shape[-1])
        optimum = np.linalg.solve(pooled.T @ pooled, pooled.T @ targets.ravel())
        done = advance(settings, seed, None, 1e6)
        found = np.linalg.norm(done.checkpoint["model"] - optimum) / np.linalg.norm(optimum)
        if done.status == "finished":
            assert 1 - done.rows["reward_normalized"][-1] == pytest.approx(found, 1e-3, 1e-6)
        return found

    return relative_error


@pytest.mark.parametrize("coherence_rounds", [0, 1])
@pytest.mark.parametrize("scheme", ["A-RLADMM", "A-RLADMM-2phase"])
def test_without_noise_it_reaches_the_optimum(error, scheme, coherence_rounds):
    # A static channel can leave an element in a deep fade for good, which slows it.
    keys = {"fading.coherence_rounds": coherence_rounds, "budget.rounds": 20_000}
    keys |= {"evaluation.every": 1000} if coherence_rounds == 0 else {"budget.rounds": 1000}
    assert max(error(scheme, keys, seed) for seed in range(3)) < 1e-4


def test_line_9_as_printed_stalls_unless_the_channel_holds(error):
    printed = {"admm.line9": "printed", "admm.line9_gradient": "fresh"}
    assert error("A-RLADMM-2phase", printed) > 0.1
    assert error("A-RLADMM-2phase", printed | {"fading.coherence_rounds": 2}) < 1e-4


def test_the_error_falls_as_snr_rises(error):
    errors = [
        np.median([error("A-RLADMM", {"radio.snr_db": snr}, seed) for seed in range(5)])
        for snr in (0.0, 20.0, 40.0, 60.0)
    ]
    assert (np.diff(np.log10(errors)) < -0.5).all()


def test_digital_admm_reaches_the_optimum_although_agents_fall_into_outage(configure, error):
    weak = {"radio.snr_db": 0.0, "radio.subcarriers": 6, "digital.outage_rate": 0.4}
    rows = advance(
        configure("D-RLADMM", NOISELESS | weak | {"budget.rounds": 200}), 0, None, 1e6
    ).rows
    assert 0.15 < rows["outages"][-1] / rows["uploads"][-1] < 0.5
    assert error("D-RLADMM", weak) < 1e-4


def test_no_agent_finds_the_optimum_alone(configure):
    settings = configure("local-only", {"task.kind": "least_squares"})
    _, problem = LeastSquaresTask(settings).draw(0)
    own = [np.linalg.lstsq(a, b)[0] for a, b in zip(problem.inputs, problem.targets, strict=True)]
    done = advance(settings, 0, None, 1e6)
    np.testing.assert_allclose(done.checkpoint["model"], own, atol=1e-2)
    assert done.rows["reward_normalized"][-1] < 0.6 and done.rows["channel_uses"][-1] == 0
