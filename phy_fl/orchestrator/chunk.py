"""The compiled round loop: a chunk of one run's rounds, within its budget."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from phy_fl.core import streams
from phy_fl.core.air import Air
from phy_fl.core.ledger import Ledger
from phy_fl.core.protocols import Score
from phy_fl.core.tracing import with_tensors
from phy_fl.orchestrator import parts
from phy_fl.settings.run import Settings

MOST_ROUNDS = 256
RUNNING, FINISHED, DIVERGED = range(3)


class Position(NamedTuple):
    """Where a run stands."""

    round: tf.Tensor
    ledger: Ledger
    aggregation_nmse: tf.Tensor
    state: Any


class Limits(NamedTuple):
    """``int64`` scalars."""

    channel_uses: tf.Tensor
    rounds: tf.Tensor
    evaluate_every: tf.Tensor
    chunk_rounds: tf.Tensor


class Outcome(NamedTuple):
    """A chunk's result. The first `count` of `rows` are filled, as `Position` without state."""

    status: tf.Tensor
    position: Position
    refused: Position
    """The last round tried, without state. It is the one at fault in a diverged run."""
    count: tf.Tensor
    rows: tuple[Position, Score]


def compile_chunk(settings: Settings) -> Callable[..., Outcome]:
    """A function of ``(numbers, seed, world, position, limits)``; see `phy_fl.core.tracing`."""
    task, _, link = parts.build(settings)
    task_compiles = not getattr(task, "calls_python", False)
    all_compiles = task_compiles and not getattr(link, "calls_python", False)
    if not all_compiles:
        # Grappler turns a large sum into a temporary variable, whose name clashes in nested loops.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        """The task alone, where only the link keeps the whole round from XLA."""
        if all_compiles or not task_compiles:
            return function
        return tf.function(function, jit_compile=True, autograph=False)

    def chunk(
        numbers: dict[str, tf.Tensor], seed: tf.Tensor, world: Any, start: Position, limits: Limits
    ) -> Outcome:
        task, algorithm, link = parts.build(with_tensors(settings, numbers))
        run_key = streams.root(seed)
        gradient = compiled(lambda models, key: task.gradient(world, models, key))
        evaluate = compiled(lambda models, key: task.evaluate(world, models, key))

        def next_round(now: Position) -> Position:
            air = Air(link, settings.task.agents, run_key, tf.cast(now.round, tf.int32))
            key = streams.fold(run_key, "learning", now.round)
            state = algorithm.step(now.state, gradient, air, key)
            return Position(now.round + 1, now.ledger + air.cost, air.nmse, state)

        def score(now: Position) -> Score:
            model = algorithm.model(now.state)
            models = tf.reshape(model, [-1, model.shape[-1]])
            return evaluate(models, streams.fold(run_key, "evaluation", now.round))

        # A round is scored once the next has been tried: only then is it known to be the last.
        def iterate(done: Outcome) -> tuple[Outcome]:
            now = done.position
            allowed = now.round < limits.rounds
            tried = tf.cond(allowed, lambda: next_round(now), lambda: now)
            affordable = allowed & (tried.ledger.channel_uses <= limits.channel_uses)
            status = tf.where(
                affordable, tf.where(_finite(tried.state), RUNNING, DIVERGED), FINISHED
            )
            goes_on = tf.equal(status, RUNNING)
            due = ~goes_on | tf.equal(now.round % limits.evaluate_every, 0)
            row = now._replace(state=()), tf.cond(due, lambda: score(now), _no_score)
            here = tf.equal(tf.range(MOST_ROUNDS), done.count)
            return (
                Outcome(
                    status,
                    _choose(goes_on, tried, now),
                    tried._replace(state=()),
                    done.count + tf.cast(due, tf.int32),
                    _choose(here, row, done.rows),
                ),
            )

        def unfinished(done: Outcome) -> tf.Tensor:
            within = done.position.round - start.round < limits.chunk_rounds
            return tf.equal(done.status, RUNNING) & within

        bare = start._replace(state=())
        rows = tf.nest.map_structure(lambda x: tf.fill([MOST_ROUNDS], x), (bare, _no_score()))
        first = Outcome(tf.constant(RUNNING), start, bare, tf.constant(0), rows)
        return tf.while_loop(unfinished, iterate, (first,))[0]

    return tf.function(chunk, jit_compile=all_compiles, autograph=False)


def _no_score() -> Score:
    return Score(*[tf.constant(float("nan"))] * len(Score._fields))


def _choose(condition: tf.Tensor, new: Any, old: Any) -> Any:
    return tf.nest.map_structure(lambda a, b: tf.where(condition, a, b), new, old)


def _finite(state: Any) -> tf.Tensor:
    leaves = [leaf for leaf in tf.nest.flatten(state) if leaf.dtype.is_floating]
    return tf.reduce_all([tf.reduce_all(tf.math.is_finite(leaf)) for leaf in leaves])
