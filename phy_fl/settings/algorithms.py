"""Settings of the federated algorithms."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from phy_fl.catalogue import may_have
from phy_fl.settings.base import Section, setting
from phy_fl.settings.stages import (
    has_airdelta_subset,
    may_train_in_subspace,
    sends_in_full,
    trains_in_subspace,
)


def _two_phase(run: Any) -> bool:
    return run.admm.new_channel == "two_phase" and sends_in_full(run)


def _follows_the_model(run: Any) -> bool:
    return trains_in_subspace(run) and run.radio.downlink == "error_free"


class Admm(Section):
    """Consensus ADMM."""

    rho: float = setting(
        0.6,
        "Weight of the penalty that pulls an agent's model towards the global one (rho).",
        gt=0,
        le=1e4,
    )
    new_channel: Literal["keep_dual", "two_phase"] = setting(
        "keep_dual",
        "What agents do when the channel changes: keep the product of their dual variable and the "
        "channel, or solve for new duals and send them in a second upload.",
        when=lambda run: may_have(run, "link", "fades") and sends_in_full(run),
    )
    line9: Literal["gradient", "printed"] = setting(
        "gradient",
        "Whether the new duals of that second upload cancel the gradient of the loss alone, or "
        "also that of ADMM's penalty, as line 9 of the paper's algorithm prints it.",
        when=_two_phase,
    )
    line9_gradient: Literal["implied", "fresh"] = setting(
        "implied",
        "The gradient behind those new duals: the one that the optimality of the last local "
        "solution implies, or that of a new batch.",
        when=_two_phase,
    )


class Lazy(Section):
    """Lazily aggregated gradients."""

    history: int = setting(
        10,
        "LAG's D: model steps that the rule looks back on, and most rounds between uploads.",
        unit="rounds",
        ge=1,
        le=1000,
    )
    allowance: float = setting(
        100.0, "Squared change in a gradient that is put down to sampling noise.", ge=0, le=1e12
    )


class Delta(Section):
    """Local steps, then averaging."""

    payload: Literal["change", "model", "sign"] = setting(
        "change", "What an agent sends: its model's change, its model, or the change's signs."
    )
    server_rate: float = setting(
        1.0, "Factor on the mean change, or on the majority's sign.", gt=0, le=100
    )
    server_momentum: float = setting(
        0.0, "Share of its last step that the server adds.", ge=0, lt=1
    )
    subspace: Annotated[float, Field(gt=0, le=1)] | Literal["all"] = setting(
        "all",
        "AirDelta's method: agents train and send only the coefficients of a subspace that they "
        "share. This bounds its dimension, as a share of the model's weights above 0 and up to 1.",
        static=True,
        when=may_train_in_subspace,
    )
    known_directions: int = setting(
        3,
        "How many of the subspace's directions are those of the server's latest steps, up to a "
        "quarter of them. The others are random.",
        ge=0,
        le=64,
        when=_follows_the_model,
    )
    magnitude_exponent: float = setting(
        0.5,
        "A random direction moves each weight in proportion to its magnitude to this power.",
        ge=0,
        le=2,
        when=_follows_the_model,
    )
    coordinates: PositiveInt | Literal["all"] = setting(
        "all",
        "How many elements are sent in a round; all agents send the same ones. It takes the "
        "place of delta.subspace, or of compression.kind = 'largest_weights' and its share.",
    )
    selection: Literal["largest", "rotating"] = setting(
        "largest",
        "Which elements: large weights first, though none waits for ever, or each in turn.",
        when=has_airdelta_subset,
    )
    unsent: Literal["frozen", "kept"] = setting(
        "frozen",
        "Whether the other elements are held still, or trained and kept as error feedback.",
        when=has_airdelta_subset,
    )
