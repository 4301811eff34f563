"""What the length of a run implies for each step of `auto_gcr`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from optax_gcr._inner import Traits

MIN_STEPS = 30
_SEARCH_SHARE, _DECAY_SHARE = 0.6, 1 / 3  # of the run: its start, at the most, and its end
# The shortest search, and the way's half-life after it: a share of the run plus so many memories.
_EARLY_SHARE, _EARLY_MEMORIES = 1 / 3, 5
_HALF_LIFE_SHARE, _HALF_LIFE_MEMORIES = 0.01, 3
_DESCENT_SHARE = 0.05  # of the run: the first descent, which is then left out of the way travelled
_MOST_DESCENTS = 4  # Adam's can take up to so many times that share
_OPEN_DESCENT = 50  # votes: the same for a run of unknown length
_MOST_LEAN = 0.42
# Steps that make a random walk of fewer radii than this are mostly too short: for SGD, for others.
_USUAL_SGD_WALK, _USUAL_WALK = 0.5, 0.25
_TINY_MODEL = 10_000  # entries. From twice as many, short steps may be those of fine-tuning
_FINAL_SHARE = 0.01  # of the scale found: what is left from `total_steps` on


class Plan(NamedTuple):
    """The settings of one step. The defaults are those of a run of unknown length."""

    horizon: jax.Array
    haste: jax.Array  # at most 1: the horizon over the one that the search plans for
    step_unit: jax.Array  # a random walk with steps of this length covers a distance of 1
    lean: jax.Array  # the excess of conflict over agreement at which the scale is at rest
    surge_weight: jax.Array  # of a conflict on an outsized update
    noise_unit: jax.Array  # votes that change by less than about this share a step are not noise
    way_starts_here: jax.Array
    way_may_start_here: jax.Array | bool = False  # if the first descent is still going on
    usual_walk: jax.Array | float = 0.0  # in radii: shorter steps lean further
    decay: jax.Array | float = 1.0
    search_may_end: jax.Array | bool = False  # if the scale has stopped rising
    search_must_end: jax.Array | bool = False
    half_life: jax.Array | int = 0  # steps between halvings of the way, once the search is over
    has_floor: bool = False  # whether the first descent sets a shortest step
    holds_radius: bool = False  # whether conflict stops the radius from growing
    keeps_early_sizes: bool = False  # whether the updates' usual size weighs all steps alike


def make_plan(
    total_steps: ArrayLike | None,
    steps_done: jax.Array,
    votes: jax.Array,
    patience: ArrayLike,
    entries: jax.Array,
    inner: Traits,
) -> Plan:
    """Returns the plan for the step after `steps_done`."""
    # With no decay to come, any step may be the last: plan far ahead and lean lower.
    total = None if total_steps is None else jnp.asarray(total_steps).astype(jnp.int32)
    horizon = 100 + 20 * votes.astype(jnp.float32) if total is None else total.astype(jnp.float32)
    haste = horizon / jnp.maximum(horizon, patience)
    lean = jnp.minimum(8 / jnp.sqrt(horizon) * jnp.sqrt(haste), _MOST_LEAN)
    # After the first step, so that loading weights after `init`, or a projection, is not travel.
    at_start = votes <= 1
    plan = Plan(
        horizon=horizon,
        haste=haste,
        step_unit=jnp.float32(inner.stride) / jnp.sqrt(horizon),
        lean=lean,
        surge_weight=16 * lean**2,
        noise_unit=lean,
        way_starts_here=at_start,
    )
    if total is None:
        return plan._replace(
            lean=lean - 0.1,
            way_starts_here=at_start | (votes == _OPEN_DESCENT),
            keeps_early_sizes=inner.is_adam,  # faded updates return, and no decay mends the spike
        )

    def steps(share: float) -> jax.Array:
        return jnp.round(share * horizon).astype(jnp.int32)

    # Steps without a gradient teach nothing, so too many of them prolong the search.
    informed = votes >= steps(_SEARCH_SHARE) // 2
    shortest_search = steps(_EARLY_SHARE) + _EARLY_MEMORIES * inner.memory
    descent = steps(_DESCENT_SHARE)
    later_descents = descent * jnp.arange(2, _MOST_DESCENTS + 1, dtype=jnp.int32)
    share_left = (total - steps_done).astype(jnp.float32) / horizon
    tininess = jnp.clip(2 - entries / _TINY_MODEL, 0, 1)
    return plan._replace(
        way_starts_here=at_start | (votes == descent),
        way_may_start_here=(votes == later_descents).any() & inner.is_adam,
        usual_walk=tininess * (_USUAL_SGD_WALK if inner.is_sgd else _USUAL_WALK),
        decay=jnp.clip(share_left / _DECAY_SHARE, _FINAL_SHARE, 1),
        search_may_end=informed & (steps_done >= shortest_search),
        search_must_end=informed & (steps_done >= steps(_SEARCH_SHARE)),
        half_life=steps(_HALF_LIFE_SHARE) + _HALF_LIFE_MEMORIES * inner.memory,
        has_floor=inner.is_adam,
        holds_radius=inner.is_sgd,
    )
