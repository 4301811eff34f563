"""AdaGCR: lower the learning rate at each epoch's end from the share of steps that conflicted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from optax_gcr._checks import check_fraction, check_inner, check_non_negative, check_steps
from optax_gcr._groups import Groups, check_groups, leaf_groups
from optax_gcr._inner import DESCENDS, UNKNOWN, keep_dtypes, orient, scale_leaf, zeros_like
from optax_gcr._products import AxisName, leaf_dots, sum_by_group, tree_dot

DecayFn = Callable[[jax.Array], ArrayLike]
_ScaleRule = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]


class GCRState(NamedTuple):
    """State of `with_gcr`, `adagcr` and `track_gcr`. Read it with `gcr_metrics`.

    Fields marked "by group" are vectors with one entry for each name in `group_names`, in sorted
    order, or with a single entry if there are no groups.
    """

    inner_state: optax.OptState
    previous_update: optax.Updates  # inner's, before scaling
    orientation: jax.Array  # 1 if inner's updates point downhill, -1 if uphill, 0 until known
    steps_into_epoch: jax.Array
    epochs_done: jax.Array
    conflicts: jax.Array  # by group, in this epoch
    votes: jax.Array  # by group: the steps of this epoch that were counted
    last_conflicts: jax.Array  # by group, in the last finished epoch
    last_votes: jax.Array
    applied_scale: jax.Array  # by group, on the latest update
    next_scale: jax.Array
    group_names: Any  # the keys of a dict without leaves, so that they survive `jit`


def with_gcr(
    inner: optax.GradientTransformation,
    steps_per_epoch: ArrayLike,
    *,
    decay_fn: DecayFn | None = None,
    smoothing: ArrayLike | None = None,
    min_scale: ArrayLike = 1e-3,
    groups: Groups = None,
    axis_name: AxisName = None,
) -> optax.GradientTransformationExtraArgs:
    """Scales an optimizer's updates down as its gradients start to conflict.

    A step conflicts when its gradient says to undo the previous update. With `r` the share of
    conflicting steps in epoch `k = 1, 2, ...`, the scale starts at 1 and at each epoch's end::

        keep = 1 - 1 / (3 + k) if smoothing is None else smoothing
        scale = max(min_scale, keep * scale + (1 - keep) * decay_fn(r))

    A step whose dot product is zero or not finite is left out of `r`.

    Args:
        inner: The optimizer to wrap. Its updates may have either sign, so it can be a whole
            optimizer or a link such as `optax.scale_by_adam()`.
        steps_per_epoch: Calls to `update` between changes of the scale.
        decay_fn: Maps a scalar `r` to the scale to move towards. Defaults to
            `clip(1 - 2 * r, 0, 1)`.
        smoothing: The share of the old scale to keep, in [0, 1]. `None` gives the running mean
            of `decay_fn(r)`, and 0 the paper's rule as we read it.
        min_scale: The floor of the scale, in [0, 1].
        groups: `None` for one scale, `"layer"` for one to the leaves that share a parent, `"leaf"`
            for one a leaf, or labels as in `optax.partition`.
        axis_name: The `shard_map` or `pmap` axis to sum dot products over.

    Returns:
        A transformation whose state is a `GCRState`.

    Examples:
        >>> import jax.numpy as jnp, optax, optax_gcr as gcr
        >>> tx = gcr.with_gcr(optax.sgd(1.0), steps_per_epoch=2)
        >>> state = tx.init(jnp.zeros(()))
        >>> for grad in [1.0, -1.0, 1.0]:
        ...     update, state = tx.update(jnp.asarray(grad), state)
        ...     print(update)
        -1.0
        1.0
        -0.75

    References:
        Hu, AdaGCR: An improved method for optimizing machine learning training process, 2024.
    """
    rule = _decay_rule(decay_fn, smoothing, min_scale)
    return _wrap(inner, steps_per_epoch, rule, groups, axis_name, UNKNOWN)


def adagcr(
    learning_rate: optax.ScalarOrSchedule,
    steps_per_epoch: ArrayLike,
    *,
    momentum: ArrayLike | None = None,
    nesterov: bool = False,
    decay_fn: DecayFn | None = None,
    smoothing: ArrayLike | None = None,
    min_scale: ArrayLike = 1e-3,
    groups: Groups = None,
    axis_name: AxisName = None,
) -> optax.GradientTransformationExtraArgs:
    """The paper's optimizer: `optax.sgd` inside `with_gcr`.

    `learning_rate`, `momentum` and `nesterov` are as in `optax.sgd`, and the other arguments as in
    `with_gcr`.

    Examples:
        >>> import jax, jax.numpy as jnp, optax, optax_gcr as gcr
        >>> tx = gcr.adagcr(2.1, steps_per_epoch=5)  # plain SGD diverges at this rate
        >>> x = jnp.ones(3)
        >>> state = tx.init(x)
        >>> for _ in range(20):
        ...     updates, state = tx.update(jax.grad(lambda x: x @ x / 2)(x), state)
        ...     x = optax.apply_updates(x, updates)
        >>> bool(x @ x < 1e-6)
        True
    """
    if not callable(learning_rate):
        check_non_negative("learning_rate", learning_rate)
    if momentum is not None:
        check_fraction("momentum", momentum)
    inner = keep_dtypes(optax.sgd(learning_rate, momentum, nesterov))
    rule = _decay_rule(decay_fn, smoothing, min_scale)
    return _wrap(inner, steps_per_epoch, rule, groups, axis_name, DESCENDS)


def track_gcr(
    inner: optax.GradientTransformation,
    steps_per_epoch: ArrayLike,
    *,
    groups: Groups = None,
    axis_name: AxisName = None,
) -> optax.GradientTransformationExtraArgs:
    """Measures an optimizer's conflict rate and leaves its updates as they are, bit for bit.

    The arguments are as in `with_gcr`.

    Examples:
        >>> import jax.numpy as jnp, optax, optax_gcr as gcr
        >>> tx = gcr.track_gcr(optax.sgd(0.1), steps_per_epoch=3)
        >>> state = tx.init(jnp.zeros(()))
        >>> for grad in [1.0, 1.0, -1.0]:
        ...     _, state = tx.update(jnp.asarray(grad), state)
        >>> print(gcr.gcr_metrics(state)["conflict_rate"])
        0.5
    """
    return _wrap(inner, steps_per_epoch, None, groups, axis_name, UNKNOWN)


def _linear_decay(rate: jax.Array) -> jax.Array:
    return jnp.clip(1 - 2 * rate, 0, 1)


def _decay_rule(
    decay_fn: DecayFn | None, smoothing: ArrayLike | None, min_scale: ArrayLike
) -> _ScaleRule:
    if not (decay_fn is None or callable(decay_fn)):
        raise ValueError(
            f"decay_fn must be a function of the conflict rate, got {decay_fn!r}. Under "
            'inject_hyperparams, pass static_args="decay_fn".'
        )
    if smoothing is not None:
        check_fraction("smoothing", smoothing)
    check_fraction("min_scale", min_scale)

    def rule(scale: jax.Array, rate: jax.Array, epoch: jax.Array) -> jax.Array:
        target = jnp.asarray(jax.vmap(decay_fn or _linear_decay)(rate), jnp.float32)
        if smoothing is None:
            weight = 1 / (3 + epoch.astype(jnp.float32))
        else:
            weight = 1 - jnp.asarray(smoothing, jnp.float32)
        moved = jnp.maximum((1 - weight) * scale + weight * target, jnp.float32(min_scale))
        return jnp.where(jnp.isfinite(moved), moved, scale)

    return rule


@jax.jit
def _remember(update: jax.Array, old: jax.Array, dot: jax.Array) -> jax.Array:
    """Returns `update` as it is stored: in `old`'s dtype, and with nothing that is not finite."""
    # Depending on `dot` also orders this write after the read of `old`. Without that, XLA copies
    # the whole buffer on every step.
    update = update.astype(old.dtype)
    return jnp.where(jnp.isfinite(dot) & jnp.isfinite(update), update, 0)


def _wrap(
    inner: optax.GradientTransformation,
    steps_per_epoch: ArrayLike,
    rule: _ScaleRule | None,
    groups: Groups,
    axis_name: AxisName,
    initial_orientation: int,
) -> optax.GradientTransformationExtraArgs:
    inner = check_inner(inner)
    check_steps("steps_per_epoch", steps_per_epoch, "the number of optimizer steps in an epoch")
    check_groups(groups)

    def init(params: optax.Params) -> GCRState:
        names = sorted(set(leaf_groups(groups, params)))
        size = max(len(names), 1)
        group_names: Any = {} if groups is None else dict.fromkeys(names)
        if groups is not None and not names:
            # `optax.tree.map_params` inits on a tree without leaves, and needs the result to be a
            # prefix of the real state. Only a leaf is a prefix of every dict.
            group_names = jnp.zeros((), jnp.int32)
        return GCRState(
            inner_state=inner.init(params),
            previous_update=zeros_like(params),
            orientation=jnp.full((), initial_orientation, jnp.int32),
            steps_into_epoch=jnp.zeros((), jnp.int32),
            epochs_done=jnp.zeros((), jnp.int32),
            conflicts=jnp.zeros(size, jnp.int32),
            votes=jnp.zeros(size, jnp.int32),
            last_conflicts=jnp.zeros(size, jnp.int32),
            last_votes=jnp.zeros(size, jnp.int32),
            applied_scale=jnp.ones(size, jnp.float32),
            next_scale=jnp.ones(size, jnp.float32),
            group_names=group_names,
        )

    @jax.jit  # or a caller without `jit` would compile the `cond` anew on every step
    def observe(
        grads: optax.Updates, updates: optax.Updates, state: GCRState
    ) -> tuple[optax.Updates, GCRState]:
        names = leaf_groups(groups, grads)
        position = {name: index for index, name in enumerate(sorted(set(names)))}
        leaf_positions = [position[name] for name in names]
        structure = jax.tree.structure(updates)

        dots = leaf_dots(grads, state.previous_update)
        dot_tree = jax.tree.unflatten(structure, dots)
        stored = jax.tree.map(_remember, updates, state.previous_update, dot_tree)
        orientation = state.orientation
        if initial_orientation == UNKNOWN:
            # `stored` is in memory anyway, while `updates` would have to be written out.
            orientation = jax.lax.cond(
                orientation == UNKNOWN,
                lambda: orient(state.orientation, tree_dot(grads, stored, axis_name)),
                lambda: state.orientation,
            )

        scales = jnp.unstack(state.next_scale)
        scale_tree = jax.tree.unflatten(structure, [scales[index] for index in leaf_positions])
        slopes = sum_by_group(dots, leaf_positions, len(scales), axis_name)
        counted = _count(state, slopes, steps_per_epoch, rule)
        return (
            jax.tree.map(scale_leaf, updates, scale_tree),
            counted._replace(previous_update=stored, orientation=orientation),
        )

    def update(
        updates: optax.Updates, state: GCRState, params: Any = None, **extra_args: Any
    ) -> tuple[optax.Updates, GCRState]:
        unscaled, inner_state = inner.update(updates, state.inner_state, params, **extra_args)
        scaled, state = observe(updates, unscaled, state._replace(inner_state=None))
        return unscaled if rule is None else scaled, state._replace(inner_state=inner_state)

    return optax.GradientTransformationExtraArgs(init, update)


def _count(
    state: GCRState, slopes: jax.Array, steps_per_epoch: ArrayLike, rule: _ScaleRule | None
) -> GCRState:
    """Counts one step from each group's `<gradient, previous update>`, and ends a full epoch."""
    slopes = slopes * state.orientation.astype(slopes.dtype)
    counted = jnp.isfinite(slopes) & (slopes != 0)
    conflicts = state.conflicts + (counted & (slopes > 0)).astype(jnp.int32)
    votes = state.votes + counted.astype(jnp.int32)
    steps = state.steps_into_epoch + 1
    ended = steps >= jnp.asarray(steps_per_epoch).astype(jnp.int32)
    epochs = jnp.where(ended, optax.safe_increment(state.epochs_done), state.epochs_done)

    scale = state.next_scale
    if rule is not None:
        rate = conflicts.astype(jnp.float32) / jnp.maximum(votes, 1).astype(jnp.float32)
        scale = jnp.where(ended & (votes > 0), rule(scale, rate, epochs), scale)
    return state._replace(
        steps_into_epoch=jnp.where(ended, 0, steps),
        epochs_done=epochs,
        conflicts=jnp.where(ended, 0, conflicts),
        votes=jnp.where(ended, 0, votes),
        last_conflicts=jnp.where(ended, conflicts, state.last_conflicts),
        last_votes=jnp.where(ended, votes, state.last_votes),
        applied_scale=jnp.copy(state.next_scale),  # else two fields could share a donated buffer
        next_scale=scale,
    )
