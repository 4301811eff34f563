"""The scalar half of `auto_gcr`: from each step's dot products to its scale.

docs/method.md explains the rule. Its constants were chosen on `DESIGN` in benchmarks/regret.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from optax_gcr._plan import Plan

SEARCHING, ENDING, OVER = 1, 0, -1  # the phases, in their order
_OUTER_MOMENTUM = 0.9
_REACH = 3  # of a run, in lengths of a random walk with its steps
_LONGEST_WAY = 0.1  # that an entry is pushed along, over the parameters' root mean square
_FIRST_STEP = 0.01  # in units of radius / sqrt(horizon)
# Limits on the steps, as the length of a random walk with them: in first descents, then in radii.
_SHORTEST_WALK, _TYPICAL_WALK, _LONGEST_WALK = 1.1, 2.8, 5.6
_MOST_SHORTFALL, _FURTHEST_LEAN = 4, 0.85  # of short steps. A lean of 1 would heed no conflict
_EVEN_VOTES = 0.75  # mean absolute vote: 0.8 for normal noise, less if a few batches outvote all
# How far the scale, and one step's length, may exceed their means so far. Too high a rate gives no
# warning without noise, and momentum carries the one huge gradient that follows for many steps.
_SCALE_HEADROOM, _STEP_HEADROOM = 3.5, 2
_GUARDED_VOTES = 1000  # after these, the step's headroom grows
# Vote n weighs about n ** (recency - 1) in a mean. The votes' size must forget soonest, or the
# large votes of the first descent would silence the rest of the search.
_RECENCY, _SIZE_RECENCY = 3, 6
# A model is searched as in a run with a step for every so many entries, up to so many steps.
_ENTRIES_A_STEP, _MOST_PATIENCE = 50_000, 2500
_DOUBTED_VOTES = 6  # until then, agreement may be chance
_DESCENT_CONFLICT = 0.3  # below this conflict rate, the first descent is still going on


class SearchState(NamedTuple):
    """The search's scalars. Its means weigh later votes more."""

    votes: jax.Array
    log_scale: jax.Array
    found_scale: jax.Array  # mean of the scale
    vote_size: jax.Array  # root mean square
    update_size: jax.Array  # root mean square of the norm of inner's updates
    radius: jax.Array  # see `measure_radius`
    decay_pull: jax.Array  # decoupled weight decay's part of each vote
    conflict_weight: jax.Array  # mean of the positive part of the votes
    vote_weight: jax.Array  # mean of the absolute votes
    last_vote: jax.Array
    vote_change: jax.Array  # mean of the absolute change from one vote to the next
    # The phase. Stored states fix these fields, so it also holds the first descent's length, as a
    # float32's bits. Those of SEARCHING make a length of about 0.
    searching: jax.Array


def new_search() -> SearchState:
    """Returns the state before the first vote."""
    floats = (jnp.zeros((), jnp.float32) for _ in SearchState._fields[1:-1])
    return SearchState._make([jnp.zeros((), jnp.int32), *floats, jnp.int32(SEARCHING)])


def is_searching(search: SearchState) -> jax.Array:
    """Says whether the search is still on."""
    return search.searching >= SEARCHING


def next_phase(search: SearchState, plan: Plan, ends_early: bool) -> jax.Array:
    """Returns this step's phase. With `ends_early`, a search whose scale has settled is ended."""
    settled = search.log_scale <= jnp.log(search.found_scale)
    ends = plan.search_must_end | (plan.search_may_end & settled & ends_early)
    phase = jnp.select([~is_searching(search), ends], [OVER, ENDING], search.searching)
    return phase.astype(jnp.int32)


def patience(search: SearchState, entries: jax.Array) -> jax.Array:
    """Returns the shortest run that the search plans for, since haste wrecks a large model."""
    # Agreement without conflict shows a rate that is far too low, which is safe to raise quickly.
    doubt = jnp.square(_DOUBTED_VOTES / jnp.maximum(search.votes.astype(jnp.float32), 1))
    steps = jnp.minimum(entries / _ENTRIES_A_STEP, _MOST_PATIENCE)
    return steps * jnp.minimum(2 * _conflict_rate(search) + doubt, 1)


def is_descending(search: SearchState) -> jax.Array:
    """Says whether the first descent goes on, as it does when the minimum is far away."""
    return _conflict_rate(search) < _DESCENT_CONFLICT


def note_descent(search: SearchState, length: jax.Array) -> SearchState:
    """Keeps the length of the first descent, while the search is on."""
    # Floats that are not negative are ordered like their bits.
    longest = jnp.maximum(search.searching, length.view(jnp.int32))
    counts = is_searching(search) & (search.votes > 1)  # until then, the origin is being set
    return search._replace(searching=jnp.where(counts, longest, search.searching))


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
    update_recency = 1 if plan.keeps_early_sizes else _RECENCY
    tally = search._replace(
        votes=votes,
        vote_size=vote_size,
        update_size=root_mean_square(search.update_size, update_norm, update_recency),
        conflict_weight=mean(search.conflict_weight, jnp.maximum(vote, 0)),
        vote_weight=mean(search.vote_weight, jnp.abs(vote)),
        last_vote=vote,
        vote_change=mean(search.vote_change, jnp.abs(vote - search.last_vote)),
    )

    push = _lean(tally, plan) * jnp.abs(vote) - vote
    push *= _trust(tally, plan, push > 0, update_norm)
    # A conflict on a far larger update than usual is the start of a blow-up. A short run leans
    # towards those, and has no time to mend one.
    surge = jnp.clip(jnp.log(update_norm) - jnp.log(search.update_size), 0, 2)
    push -= jnp.where(vote > 0, plan.surge_weight * surge, 0)
    # Without any travel, the steps so far were too small for the parameters' dtype.
    push = jnp.where(pull_back == 0, 1, push)
    gain = 3.1 * plan.horizon**-0.75 / jnp.sqrt(number * plan.haste / plan.horizon + 0.03)
    gain = jnp.maximum(gain * plan.haste**0.75, 1e-4)

    def log_scale_for(step_length: jax.Array) -> jax.Array:
        return jnp.log(step_length) - jnp.log(tally.update_size)

    lowest = log_scale_for(_shortest_step(tally, plan))
    highest = jnp.minimum(
        log_scale_for(_TYPICAL_WALK * search.radius * plan.step_unit),
        jnp.log(_SCALE_HEADROOM * search.found_scale),
    )
    log_scale = jnp.where(
        search.votes == 0,
        log_scale_for(_FIRST_STEP * search.radius * jnp.sqrt(plan.haste) / jnp.sqrt(plan.horizon)),
        jnp.minimum(jnp.maximum(search.log_scale + gain * push, lowest), highest),
    )
    found_scale = mean(search.found_scale, jnp.exp(log_scale))
    return tally._replace(log_scale=log_scale, found_scale=found_scale)


def _lean(search: SearchState, plan: Plan) -> jax.Array:
    """Returns the plan's lean, or a further one while the steps are unusually short."""
    # On a plateau, jitter along one steep direction outvotes the slow progress along all others.
    usual_step = plan.usual_walk * search.radius * plan.step_unit
    step = jnp.maximum(jnp.exp(search.log_scale) * search.update_size, 1e-30)
    shortfall = jnp.clip(usual_step / step, 1, _MOST_SHORTFALL)
    return jnp.minimum(plan.lean * (1 + (shortfall - 1) * _evenness(search)), _FURTHEST_LEAN)


def _trust(search: SearchState, plan: Plan, upward: jax.Array, update_norm: jax.Array) -> jax.Array:
    """Returns how much of a push counts, from 0 to 1."""
    # Earlier rates made the way travelled, so votes go on judging them after the scale has left.
    lead = search.log_scale - jnp.log(search.found_scale)
    relevance = jnp.exp(jnp.minimum(jnp.where(upward, -0.3, 1.5) * lead, 0))
    # A model that has fitted its data agrees with any rate, until one gradient wrecks it.
    strength = jnp.square(3 * update_norm / search.update_size)
    # Votes that change slowly show a way that bends back, or momentum that swings, and not noise.
    noisiness = _share_of_votes(search.vote_change, search) / plan.noise_unit - 0.75
    return relevance * jnp.clip(jnp.where(upward, strength, noisiness), 0, 1)


def _share_of_votes(mean: jax.Array, search: SearchState) -> jax.Array:
    return mean / jnp.where(search.vote_weight > 0, search.vote_weight, 1)


def _conflict_rate(search: SearchState) -> jax.Array:
    return _share_of_votes(search.conflict_weight, search)


def _evenness(search: SearchState) -> jax.Array:
    # Rare, large votes show a model that has fitted its data, and long steps would wreck it.
    return jnp.minimum(search.vote_weight / _EVEN_VOTES, 1) ** 3


def _shortest_step(search: SearchState, plan: Plan) -> jax.Array:
    """Returns the length that the steps keep, since a plateau conflicts as a minimum does."""
    descent = jnp.maximum(search.searching, 0).view(jnp.float32)
    return _SHORTEST_WALK * descent * plan.step_unit * _evenness(search)


def is_finite(search: SearchState) -> jax.Array:
    """Says whether every scalar is finite, which a huge gradient can undo."""
    return jnp.isfinite(jnp.stack([x.astype(jnp.float32) for x in search])).all()


def step_scale(search: SearchState, plan: Plan, update_norm: jax.Array) -> jax.Array:
    """Returns the factor for an update of this norm: 0 before the first vote."""
    scale = jnp.where(is_searching(search), jnp.exp(search.log_scale), search.found_scale)
    # A cut step undercounts its batch, and rare examples give the longest ones. So the headroom
    # grows in a long search, and the limit stays while the steps decay.
    leeway = jnp.sqrt(jnp.maximum(search.votes.astype(jnp.float32) / _GUARDED_VOTES, 1))
    longest = jnp.minimum(
        _LONGEST_WALK * search.radius * plan.step_unit,
        _STEP_HEADROOM * leeway * search.found_scale * search.update_size,
    )
    highest = longest / jnp.where(update_norm > 0, update_norm, 1e-30)
    scale = jnp.minimum(plan.decay * scale, highest)
    return jnp.where(jnp.isfinite(update_norm), scale, 0)


def outer_push(search: SearchState, plan: Plan, entries: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the share of the way that is added to this step, and the limit on its entries."""
    # At a steady speed, the way is between one and two half-lives of steps long.
    share = plan.decay * _OUTER_MOMENTUM / (1.5 * jnp.float32(plan.half_life))
    # Fine-tuning moves far less than the radius, and must not be pushed that far.
    reach = _REACH * search.found_scale * search.update_size * jnp.sqrt(plan.horizon)
    limit = _LONGEST_WAY * jnp.minimum(search.radius, reach) / jnp.sqrt(entries)
    return jnp.where(search.searching == OVER, share, 0), limit
