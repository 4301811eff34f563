"""Reads the conflict rate and the scale out of any optimizer state."""

import jax
import jax.numpy as jnp
import optax

from optax_gcr._auto import AutoGCRState
from optax_gcr._epoch_rule import GCRState
from optax_gcr._search import SearchState, is_searching

_State = GCRState | AutoGCRState


def gcr_metrics(opt_state: optax.OptState) -> dict[str, jax.Array]:
    """Returns scalars to log, from the one state of this library inside `opt_state`.

    It works under `jit`. The keys are:

    - `conflict_rate`: that of the last finished epoch. NaN until an epoch has ended, and after an
      epoch in which no step counted.
    - `lr_scale`: the factor that was applied to inner's latest update.
    - With groups, `conflict_rate/<name>` and `lr_scale/<name>`. The plain keys then hold the rate
      over all groups' counted steps, and the mean scale.
    - For `auto_*`, `searching`, and `found_lr`: the peak rate found so far, as a factor on inner's
      updates. `conflict_rate` is then the search's, with each vote counted by its weight.

    Raises:
        ValueError: If `opt_state` holds no such state, or several.

    Examples:
        >>> import jax.numpy as jnp, optax, optax_gcr as gcr
        >>> tx = optax.chain(optax.clip(1.0), gcr.adagcr(0.1, 100, groups="layer"))
        >>> state = tx.init({"head": {"w": jnp.ones(3), "b": jnp.ones(())}})
        >>> sorted(gcr.gcr_metrics(state))
        ['conflict_rate', 'conflict_rate/head', 'lr_scale', 'lr_scale/head']
    """
    found = _find_states(opt_state, "opt_state")
    if not found:
        raise ValueError(
            "opt_state holds no optax_gcr state. To measure another optimizer, wrap it in "
            "track_gcr."
        )
    if len(found) > 1:
        raise ValueError(
            f"opt_state holds several optax_gcr states; pass one of them: {', '.join(found)}."
        )
    (state,) = found.values()
    if isinstance(state, GCRState):
        return _epoch_metrics(state)
    search = SearchState(*map(_array, state.search))
    return {
        "conflict_rate": search.conflict_weight / search.vote_weight,
        "lr_scale": _array(state.applied_scale),
        "found_lr": search.found_scale,
        "searching": is_searching(search),
    }


def _find_states(tree: optax.OptState, prefix: str) -> dict[str, _State]:
    found = {}
    for path, node in jax.tree.leaves_with_path(tree, is_leaf=lambda x: isinstance(x, _State)):
        if isinstance(node, _State):
            name = prefix + jax.tree_util.keystr(path)
            found[name] = node
            found.update(_find_states(node.inner_state, f"{name}.inner_state"))
    return found


def _array(field: jax.Array) -> jax.Array:
    """Returns a field as a JAX array, out of the box that `nnx.Optimizer` puts it in."""
    return jnp.asarray(jax.tree.leaves(field)[0])


def _epoch_metrics(state: GCRState) -> dict[str, jax.Array]:
    conflicts = _array(state.last_conflicts).astype(jnp.float32)
    votes = _array(state.last_votes).astype(jnp.float32)
    scales = _array(state.applied_scale)
    metrics = {"conflict_rate": conflicts.sum() / votes.sum(), "lr_scale": scales.mean()}
    if isinstance(state.group_names, dict):
        for index, name in enumerate(sorted(state.group_names)):
            metrics[f"conflict_rate/{name}"] = conflicts[index] / votes[index]
            metrics[f"lr_scale/{name}"] = scales[index]
    return metrics
