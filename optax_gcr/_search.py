"""The scalar half of `auto_gcr`: from each step's dot products to its scale.

docs/method.md explains the rule. Its constants were chosen on `DESIGN` in benchmarks/regret.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

MIN_STEPS = 30
SEARCHING, ENDING, OVER = 1, 0, -1  # the phases, in their order
_SEARCH_SHARE, _DECAY_SHARE = 0.6, 1 / 3  # of the run: its start, at the most, and its end
_EARLY_SHARE, _EARLY_STEPS = 1 / 3, 50  # their sum is the shortest search
_HALF_LIFE_SHARE, _HALF_LIFE_STEPS = 0.01, 30  # their sum is the way's half-life after the search
_OUTER_MOMENTUM = 0.9
_REACH = 3  # of a run, in lengths of a random walk with its steps
_LONGEST_WAY = 0.1  # that an entry is pushed along, over the parameters' root mean square
_DESCENT_SHARE = 0.05  # of the run: the first descent, which is then left out of the way travelled
_OPEN_DESCENT = 50  # votes: the same for a run of unknown length
_MOST_LEAN, _MOST_HEAT_SHARE = 0.42, 0.3  # the first in the shortest runs, the second in long ones
_FINAL_SHARE = 0.01  # of the scale found: what is left from `total_steps` on
# Limits on a step's length, in units of radius / sqrt(walk). A random walk with steps of one
# unit covers one radius.
_FIRST_STEP, _TYPICAL_STEP, _LONGEST_STEP = 0.01, 2.8, 5.6
# How far the scale, and one step's length, may exceed their means so far. Too high a rate gives no
# warning without noise, and momentum carries the one huge gradient that follows for many steps.
_SCALE_HEADROOM, _STEP_HEADROOM = 3.5, 2
# Vote n weighs about n ** (recency - 1) in a mean. The votes' size must forget soonest, or the
# large votes of the first descent would silence the rest of the search.
_RECENCY, _SIZE_RECENCY = 3, 6


class SearchState(NamedTuple):
    """The search's scalars. Its means weigh later votes more."""

    votes: jax.Array
    log_scale: jax.Array
    found_scale: jax.Array  # mean of the scale
    vote_size: jax.Array  # root mean square
    update_size: jax.Array  # root mean square of the norm of inner's updates
    radius: jax.Array  # the parameters' norm, or 1 if that is less
    decay_pull: jax.Array  # each vote's slow terms: decoupled decay's part, less the heat allowed
    conflict_weight: jax.Array  # mean of the positive part of the votes
    vote_weight: jax.Array  # mean of the absolute votes
    last_vote: jax.Array
    vote_change: jax.Array  # mean of the absolute change from one vote to the next
    searching: jax.Array  # the phase


class Plan(NamedTuple):
    """What the run's length implies for one step."""

    horizon: jax.Array
    walk: jax.Array  # steps in the random walk that sets the limits on a step's length
    lean: jax.Array  # the excess of conflict over agreement at which the scale is at rest
    heat_share: jax.Array  # of the heat, which does not count as conflict
    decay: jax.Array
    search_may_end: jax.Array  # if the scale has stopped rising
    search_must_end: jax.Array
    way_starts_here: jax.Array
    half_life: jax.Array  # steps between halvings of the way, once the search is over


def new_search() -> SearchState:
    """Returns the state before the first vote."""
    floats = (jnp.zeros((), jnp.float32) for _ in SearchState._fields[1:-1])
    return SearchState._make([jnp.zeros((), jnp.int32), *floats, jnp.int32(SEARCHING)])


def make_plan(total_steps: ArrayLike | None, steps_done: jax.Array, votes: jax.Array) -> Plan:
    """Returns the plan for the step after `steps_done`."""
    voted = votes.astype(jnp.float32)
    # After the first step, so that loading weights after `init`, or a projection, is not travel.
    at_start = votes <= 1
    if total_steps is None:
        # With no decay to come, any step may be the last: plan far ahead and lean lower.
        horizon = 100 + 20 * voted
        no_heat, no_decay, restarts = jnp.float32(0), jnp.float32(1), votes == _OPEN_DESCENT
        lean, never = _lean(horizon) - 0.1, jnp.array(False)
        starts, half_life = at_start | restarts, jnp.int32(_HALF_LIFE_STEPS)
        walk = horizon + 4000  # the long steps that a short run needs can kill a network
        return Plan(horizon, walk, lean, no_heat, no_decay, never, never, starts, half_life)
    total = jnp.asarray(total_steps).astype(jnp.int32)
    horizon = total.astype(jnp.float32)
    share_left = (total - steps_done).astype(jnp.float32) / horizon
    decay = jnp.clip(share_left / _DECAY_SHARE, _FINAL_SHARE, 1)

    def steps(share: float) -> jax.Array:
        return jnp.round(share * horizon).astype(jnp.int32)

    # Steps without a gradient teach nothing, so too many of them prolong the search.
    informed = votes >= steps(_SEARCH_SHARE) // 2
    may_end = informed & (steps_done >= steps(_EARLY_SHARE) + _EARLY_STEPS)
    must_end = informed & (steps_done >= steps(_SEARCH_SHARE))
    descent, lean = steps(_DESCENT_SHARE), _lean(horizon)
    heat_share = jnp.where(votes > descent, _MOST_HEAT_SHARE * (1 - lean / _MOST_LEAN), 0)
    starts, half_life = at_start | (votes == descent), steps(_HALF_LIFE_SHARE) + _HALF_LIFE_STEPS
    return Plan(horizon, horizon, lean, heat_share, decay, may_end, must_end, starts, half_life)


def next_phase(search: SearchState, plan: Plan, ends_early: bool) -> jax.Array:
    """Returns this step's phase. With `ends_early`, a search whose scale has settled is ended."""
    settled = search.log_scale <= jnp.log(search.found_scale)
    ends = plan.search_must_end | (plan.search_may_end & settled & ends_early)
    phase = jnp.select([search.searching != SEARCHING, ends], [OVER, ENDING], SEARCHING)
    return phase.astype(jnp.int32)


def _lean(horizon: jax.Array) -> jax.Array:
    return jnp.minimum(8 / jnp.sqrt(horizon), _MOST_LEAN)


def allow_heat(
    search: SearchState, plan: Plan, heat_factor: jax.Array, update_norm: jax.Array
) -> SearchState:
    """Excuses a share of the conflict that parameters show when they only jitter in place."""
    # Neither a rise of the scale nor a surge of the updates may excuse its own conflict.
    scale = jnp.minimum(jnp.exp(search.log_scale), search.found_scale)
    size = jnp.minimum(update_norm, search.update_size)
    excused = plan.heat_share * heat_factor * scale * size * size
    return search._replace(decay_pull=search.decay_pull - excused)


def cast_vote(
    search: SearchState, plan: Plan, pull_back: jax.Array, update_norm: jax.Array
) -> SearchState:
    """Moves the scale on `pull_back = <gradient, travelled>`, which is positive in a conflict."""
    votes = optax.safe_increment(search.votes)
    number = votes.astype(jnp.float32)

    def weight(recency: int) -> jax.Array:
        # The floors here and on the gain keep float32 from rounding changes away in long runs.
        return jnp.maximum(recency / (recency - 1 + number), 1e-5)

    def mean(old: jax.Array, new: jax.Array) -> jax.Array:
        return old + weight(_RECENCY) * (new - old)

    def root_mean_square(old: jax.Array, new: jax.Array, recency: int) -> jax.Array:
        # Unlimited, one spike would drown out the rest of the search.
        new = jnp.where(old > 0, jnp.minimum(jnp.abs(new), 10 * old), new)
        return jnp.hypot(jnp.sqrt(1 - weight(recency)) * old, jnp.sqrt(weight(recency)) * new)

    # A vote weighs as much as the step it judges.
    stake = jnp.exp(search.log_scale) * (pull_back + search.decay_pull)
    vote_size = root_mean_square(search.vote_size, stake, _SIZE_RECENCY)
    vote = jnp.clip(stake / jnp.where(vote_size > 0, vote_size, 1), -2.25, 5.5)
    tally = search._replace(
        votes=votes,
        vote_size=vote_size,
        update_size=root_mean_square(search.update_size, update_norm, _RECENCY),
        conflict_weight=mean(search.conflict_weight, jnp.maximum(vote, 0)),
        vote_weight=mean(search.vote_weight, jnp.abs(vote)),
        last_vote=vote,
        vote_change=mean(search.vote_change, jnp.abs(vote - search.last_vote)),
    )

    push = plan.lean * jnp.abs(vote) - vote
    push *= _trust(tally, push > 0, update_norm)
    # A conflict on a far larger update than usual is the start of a blow-up. A short run leans
    # towards those, and has no time to mend one.
    surge = jnp.clip(jnp.log(update_norm) - jnp.log(search.update_size), 0, 2)
    push -= jnp.where(vote > 0, 16 * _lean(plan.horizon) ** 2 * surge, 0)
    # Without any travel, the steps so far were too small for the parameters' dtype.
    push = jnp.where(pull_back == 0, 1, push)
    gain = jnp.maximum(5.6 * plan.horizon**-0.75 * (number / plan.horizon + 0.03) ** -0.3, 1e-4)

    log_unit = jnp.log(_step_unit(search, plan)) - jnp.log(tally.update_size)
    highest = jnp.minimum(
        log_unit + jnp.log(jnp.float32(_TYPICAL_STEP)),
        jnp.log(_SCALE_HEADROOM * search.found_scale),
    )
    log_scale = jnp.where(
        search.votes == 0,
        log_unit + jnp.log(jnp.float32(_FIRST_STEP)),
        jnp.minimum(search.log_scale + gain * push, highest),
    )
    found_scale = mean(search.found_scale, jnp.exp(log_scale))
    return tally._replace(log_scale=log_scale, found_scale=found_scale)


def _trust(search: SearchState, upward: jax.Array, update_norm: jax.Array) -> jax.Array:
    """Returns how much of a push counts, from 0 to 1."""
    # Earlier rates made the way travelled, so votes go on judging them after the scale has left.
    lead = search.log_scale - jnp.log(search.found_scale)
    relevance = jnp.exp(jnp.minimum(jnp.where(upward, -0.3, 1.5) * lead, 0))
    # A model that has fitted its data agrees with any rate, until one gradient wrecks it.
    strength = jnp.square(3 * update_norm / search.update_size)
    # Votes that barely change show a way that bends back, not noise, and no lower rate helps that.
    noisiness = 3 * search.vote_change / jnp.where(search.vote_weight > 0, search.vote_weight, 1)
    return relevance * jnp.minimum(jnp.where(upward, strength, noisiness), 1)


def _step_unit(search: SearchState, plan: Plan) -> jax.Array:
    return search.radius / jnp.sqrt(plan.walk)


def is_finite(search: SearchState) -> jax.Array:
    """Says whether every scalar is finite, which a huge gradient can undo."""
    return jnp.isfinite(jnp.stack([x.astype(jnp.float32) for x in search])).all()


def step_scale(search: SearchState, plan: Plan, update_norm: jax.Array) -> jax.Array:
    """Returns the factor for an update of this norm: 0 before the first vote."""
    scale = jnp.where(search.searching == SEARCHING, jnp.exp(search.log_scale), search.found_scale)
    longest = jnp.minimum(
        _LONGEST_STEP * _step_unit(search, plan),
        _STEP_HEADROOM * search.found_scale * search.update_size,
    )
    scale = plan.decay * jnp.minimum(
        scale, longest / jnp.where(update_norm > 0, update_norm, 1e-30)
    )
    return jnp.where(jnp.isfinite(update_norm), scale, 0)


def outer_push(search: SearchState, plan: Plan, entries: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the share of the way that is added to this step, and the limit on its entries."""
    # At a steady speed, the way is between one and two half-lives of steps long.
    share = plan.decay * _OUTER_MOMENTUM / (1.5 * plan.half_life.astype(jnp.float32))
    # Fine-tuning moves far less than the radius, and must not be pushed that far.
    reach = _REACH * search.found_scale * search.update_size * jnp.sqrt(plan.horizon)
    limit = _LONGEST_WAY * jnp.minimum(search.radius, reach) / jnp.sqrt(entries)
    return jnp.where(search.searching == OVER, share, 0), limit
