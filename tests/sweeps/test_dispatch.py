"""Which worker gets which run, with workers that only count."""

from concurrent.futures import BrokenExecutor, Future

import cloudpickle
import numpy as np
import pytest

from phy_fl import RunError
from phy_fl.config.plan import make_plan
from phy_fl.orchestrator.dispatch import Dispatcher
from phy_fl.orchestrator.progress import Progress
from phy_fl.orchestrator.store import Run, Store


class Counter:
    def __init__(self, dies):
        self.dies, self.links = dies, []

    def submit(self, function, settings, seed, checkpoint, seconds):
        self.links.append(cloudpickle.loads(settings).link)
        if self.dies:
            raise BrokenExecutor
        done = np.array(checkpoint["round"] + 1 if checkpoint else 1)
        state = {"round": done, "channel_uses": done, "model": np.zeros(1)}
        future = Future()
        future.set_result(
            Progress("finished" if done == 3 else "running", state, {"round": done[None]})
        )
        return future


class Pool:
    deaths = (BrokenExecutor,)

    def __init__(self, dies=False):
        self.workers = {"a": Counter(dies), "b": Counter(dies)}

    def executors(self):
        return self.workers

    def forget(self, name):
        pass


def dispatch(schemes, pool, folder):
    plan = make_plan(None, schemes, "0:4", {"budget.rounds": 3}, {"radio.snr_db": [0, 10]})
    runs = [Run(v.name, seed, v.settings) for v in plan.variants for seed in plan.seeds]
    store = Store(folder)
    list(Dispatcher([(run, 0.0) for run in runs], store, pool, 1.0).stretches())
    assert all(store.outcome(run).rows["round"].tolist() == [1, 2, 3] for run in runs)
    return [worker.links for worker in pool.workers.values()]


def test_each_program_stays_on_one_worker(tmp_path):
    assert dispatch(["A-FRL", "D-FRL"], Pool(), tmp_path) == [["analog"] * 24, ["digital"] * 24]


def test_one_program_is_shared_evenly(tmp_path):
    assert [*map(len, dispatch("A-FRL", Pool(), tmp_path))] == [12, 12]


def test_a_run_that_kills_every_worker_ends_in_an_error(tmp_path):
    with pytest.raises(RunError, match="3 workers in a row died running A-FRL"):
        dispatch("A-FRL", Pool(dies=True), tmp_path)
