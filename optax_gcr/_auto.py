"""Optimizers that find their learning rate from gradient conflicts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from optax_gcr._checks import check_flag, check_inner, check_steps
from optax_gcr._inner import DESCENDS, UNKNOWN, orient, read_traits, scale_leaf, zeros_like
from optax_gcr._plan import MIN_STEPS, Plan, make_plan
from optax_gcr._products import AxisName, tree_dot, tree_size
from optax_gcr._radius import measure_radius
from optax_gcr._search import (
    ENDING,
    OVER,
    SearchState,
    cast_vote,
    is_descending,
    is_finite,
    is_searching,
    new_search,
    next_phase,
    note_descent,
    outer_push,
    patience,
    step_scale,
)
from optax_gcr._way import halve_way, push_along, restart_way, way_travelled

_NAN_PATIENCE = 20  # steps in a row
_SLOW_PERIOD = 8  # votes between readings of the radius and the decay's pull


class AutoGCRState(NamedTuple):
    """State of `auto_gcr`, `auto_sgd` and `auto_adamw`. Read it with `gcr_metrics`."""

    inner_state: optax.OptState
    origin: optax.Params  # the parameters from which the way travelled is measured
    orientation: jax.Array  # 1 if inner's updates point downhill, -1 if uphill, 0 until known
    steps_done: jax.Array
    bad_steps: jax.Array  # in a row, whose gradient was found not to be finite
    applied_scale: jax.Array  # on the latest update
    search: SearchState


class InnerView(NamedTuple):
    """What the search reads off one step of an optimizer whose workings we know."""

    gradient: optax.Updates  # with any L2 term in it
    # Two trees whose dot product is about the update's squared norm. Built from inner's state, they
    # spare XLA from writing the updates out to memory, which would triple a step's time on a CPU.
    norm_factors: tuple[optax.Updates, optax.Updates]
    norm_correction: ArrayLike = 1.0  # multiplies that product
    decay_gradient: optax.Updates | None = None  # what decoupled weight decay of 1 amounts to
    decay_rate: ArrayLike = 0.0  # the share of the parameters that it really adds to the update


def auto_gcr(
    inner: optax.GradientTransformation,
    total_steps: ArrayLike | None,
    *,
    outer_momentum: bool = True,
    axis_name: AxisName = None,
) -> optax.GradientTransformationExtraArgs:
    """Finds the learning rate for an optimizer, and warms it up and decays it.

    A step conflicts when its gradient says to undo the way travelled since early on. For a third
    to 60% of the run, agreement raises the rate and conflict lowers it::

        vote = scale * <gradient, params - early_params>, over its root mean square
        log(scale) += gain * (lean * abs(vote) - vote)

    The rate found is held, falls linearly to 1% over the last third, and stays there past
    `total_steps`. After the search, an outer momentum speeds up what slow, steady drift there is.
    `update` needs `params`. A stray gradient that is not finite does no harm.

    Args:
        inner: The optimizer that gives the direction, such as `optax.scale_by_adam()`. Its rate
            and sign do not matter: the result always points downhill, so put no learning rate
            or `optax.scale(-1)` after it. Until its first update shows its sign, it is handed
            zeros as parameters.
        total_steps: Calls to `update` in the whole run, at least 30. With `None` the search never
            ends and there is no final decay.
        outer_momentum: Whether, after the search, each step also goes on along the recent way
            travelled. With `False`, every update is a multiple of inner's.
        axis_name: The `shard_map` or `pmap` axis to sum dot products over.

    Returns:
        A transformation whose state is an `AutoGCRState`.

    Examples:
        >>> import jax, jax.numpy as jnp, optax, optax_gcr as gcr
        >>> tx = gcr.auto_gcr(optax.scale_by_rms(), total_steps=200)
        >>> @jax.jit
        ... def step(x, state):
        ...     updates, state = tx.update(jax.grad(lambda x: (x - 30) @ (x - 30))(x), state, x)
        ...     return optax.apply_updates(x, updates), state
        >>> x = jnp.zeros(2)
        >>> state = tx.init(x)
        >>> for _ in range(200):
        ...     x, state = step(x, state)
        >>> print(x.round())
        [30. 30.]
    """
    return wrap_in_search(inner, total_steps, outer_momentum, axis_name, None)


def wrap_in_search(
    inner: optax.GradientTransformation,
    total_steps: ArrayLike | None,
    outer_momentum: bool,
    axis_name: AxisName,
    view: Callable[[optax.Updates, Any, optax.Params], InnerView] | None,
    bounded: bool = False,
    sgd_momentum: ArrayLike | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Returns `auto_gcr(inner)`. An inner that comes with a `view` must point downhill.

    If no gradient can make inner's updates huge, `bounded` spares measuring them after the search.
    `sgd_momentum` says that inner is SGD, whose traits then follow from it.
    """
    inner = check_inner(inner)
    if total_steps is not None:
        meaning = "the number of optimizer steps in the run (there is no learning rate to give)"
        check_steps("total_steps", total_steps, meaning, minimum=MIN_STEPS)
    check_flag("outer_momentum", outer_momentum)
    pushes = outer_momentum and total_steps is not None

    def init(params: optax.Params) -> AutoGCRState:
        return AutoGCRState(
            inner_state=inner.init(params),
            origin=zeros_like(params),
            orientation=jnp.full((), UNKNOWN if view is None else DESCENDS, jnp.int32),
            steps_done=jnp.zeros((), jnp.int32),
            bad_steps=jnp.zeros((), jnp.int32),
            applied_scale=jnp.zeros((), jnp.float32),
            search=new_search(),
        )

    @jax.jit  # or a caller without `jit` would compile the control flow anew on every step
    def steer(
        grads: optax.Updates, updates: optax.Updates, params: optax.Params, state: AutoGCRState
    ) -> tuple[optax.Updates, AutoGCRState]:
        def look() -> InnerView:
            # Called where its result is used, so that no branch takes it in from memory.
            if view is None:
                return InnerView(grads, (updates, updates))
            with jax.numpy_dtype_promotion("standard"):
                return view(grads, state.inner_state, params)

        traits = read_traits(state.inner_state, sgd_momentum)
        entries, votes = tree_size(params, axis_name), state.search.votes
        # Under SGD a large model bears the haste, and only loses by waiting.
        least = patience(state.search, entries) if sgd_momentum is None else 0.0
        plan = make_plan(total_steps, state.steps_done, votes, least, entries, traits)
        search = state.search._replace(searching=next_phase(state.search, plan, pushes))
        searching = is_searching(search)
        # Once the search has no more use for the origin, it trails the parameters.
        restarts = plan.way_starts_here | (state.search.searching == ENDING)
        restarts |= plan.way_may_start_here & is_descending(search)
        origin, moved = restart_way(state.origin, params, restarts, axis_name)
        if plan.has_floor:
            search = note_descent(search, jnp.where(plan.way_starts_here, moved, 0))
        if pushes:  # before anything reads the origin, or XLA would copy it
            halves = (search.searching == OVER) & (state.steps_done % plan.half_life == 0)
            origin = halve_way(origin, params, halves, axis_name)

        def measure() -> tuple[jax.Array, jax.Array, SearchState]:
            if view is None:
                slope = _dot(grads, updates, axis_name)
            else:
                slope = -_any_size(grads, axis_name)
            return slope, *_measure_travel(look, params, origin, search, plan, axis_name)

        zero = jnp.float32(0)
        slope, pull_back, measured = jax.lax.cond(searching, measure, lambda: (zero, zero, search))

        def norm() -> jax.Array:
            seen = look()
            squared_norm = _dot(*seen.norm_factors, axis_name) * seen.norm_correction
            return jnp.hypot(jnp.sqrt(squared_norm), seen.decay_rate * measured.radius)

        update_norm = (
            jax.lax.cond(searching, norm, lambda: search.update_size) if bounded else norm()
        )
        voted = cast_vote(measured, plan, pull_back, update_norm)
        finite = jnp.isfinite(slope + pull_back + update_norm)
        usable = finite & (slope != 0) & (update_norm > 0) & is_finite(voted)
        search = optax.tree.where(usable, voted, search)

        orientation = orient(state.orientation, slope)
        scale = step_scale(search, plan, update_norm)
        # Gradients that stay broken are a bug to show, as any other optimizer would.
        bad_steps = jnp.where(finite, 0, optax.safe_increment(state.bad_steps))
        factor = jnp.where(bad_steps > _NAN_PATIENCE, jnp.nan, scale * jnp.float32(orientation))
        steps = jax.tree.map(lambda u: scale_leaf(u, factor), updates)
        if pushes:
            push = outer_push(search, plan, entries)
            steps = push_along(steps, way_travelled(params, origin), *push)
        steps_done = optax.safe_increment(state.steps_done)
        return steps, AutoGCRState((), origin, orientation, steps_done, bad_steps, scale, search)

    def update(
        updates: optax.Updates, state: AutoGCRState, params: Any = None, **extra_args: Any
    ) -> tuple[optax.Updates, AutoGCRState]:
        if params is None:
            raise ValueError("This optimizer needs the parameters: update(grads, state, params).")
        finite_grads = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), updates)
        shown = params
        if view is None:  # weight decay could outweigh the gradient, and give the wrong sign
            shown = jax.tree.map(lambda p: jnp.where(state.orientation == UNKNOWN, 0, p), params)
        unscaled, inner_state = inner.update(finite_grads, state.inner_state, shown, **extra_args)
        scaled, state = steer(updates, unscaled, params, state._replace(inner_state=inner_state))
        return scaled, state._replace(inner_state=inner_state)

    return optax.GradientTransformationExtraArgs(init, update)


def _dot(first: Any, second: Any, axis_name: AxisName) -> jax.Array:
    return tree_dot(first, second, axis_name).astype(jnp.float32)


def _any_size(grads: optax.Updates, axis_name: AxisName) -> jax.Array:
    """Is zero only if all of `grads` is. The smallest leaf nearly always settles that."""
    smallest = sorted(jax.tree.leaves(grads), key=jnp.size)[:1]
    size = _dot(smallest, smallest, axis_name)
    return jax.lax.cond(size == 0, lambda: _dot(grads, grads, axis_name), lambda: size)


def _measure_travel(
    look: Callable[[], InnerView],
    params: optax.Params,
    origin: optax.Params,
    search: SearchState,
    plan: Plan,
    axis_name: AxisName,
) -> tuple[jax.Array, SearchState]:
    """Returns `<gradient, way travelled>`, and `search` with its slow terms up to date."""

    def along_travel(tree: Any) -> jax.Array:
        return _dot(tree, way_travelled(params, origin), axis_name)

    def refresh() -> SearchState:
        seen, pull = look(), jnp.float32(0)
        if seen.decay_gradient is not None:
            pull = along_travel(seen.decay_gradient) * seen.decay_rate
        radius = measure_radius(params, search.votes == 0, axis_name)
        if plan.holds_radius:  # growth that noise makes must not lengthen the steps that make it
            may_grow = is_descending(search) | (search.votes <= _SLOW_PERIOD)
            radius = jnp.where(may_grow, radius, jnp.minimum(radius, search.radius))
        return search._replace(radius=radius, decay_pull=pull)

    is_due = search.votes % _SLOW_PERIOD == 0
    return along_travel(look().gradient), jax.lax.cond(is_due, refresh, lambda: search)
