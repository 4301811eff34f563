"""Reads the conflict rate and the scale out of any optimizer state."""

import jax
import jax.numpy as jnp
import optax

from optax_gcr._epoch_rule import GCRState


def gcr_metrics(opt_state: optax.OptState) -> dict[str, jax.Array]:
    """Returns scalars to log, from the one state of this library inside `opt_state`.

    It works under `jit`. The keys are:

    - `conflict_rate`: that of the last finished epoch. NaN until an epoch has ended, and after an
      epoch in which no step counted.
    - `lr_scale`: the factor that was applied to inner's latest update.
    - With groups, `conflict_rate/<name>` and `lr_scale/<name>`. The plain keys then hold the rate
      over all groups' counted steps, and the mean scale.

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
    return _epoch_metrics(jax.tree.map(jnp.asarray, _unbox(state)))


def _find_states(tree: optax.OptState, prefix: str) -> dict[str, GCRState]:
    found = {}
    for path, node in jax.tree.leaves_with_path(tree, is_leaf=lambda x: isinstance(x, GCRState)):
        if isinstance(node, GCRState):
            name = prefix + jax.tree_util.keystr(path)
            found[name] = node
            found.update(_find_states(node.inner_state, f"{name}.inner_state"))
    return found


def _unbox(state: GCRState) -> GCRState:
    """Takes each single array out of its box, which `nnx.Optimizer` puts around every leaf."""
    leaves = {name: jax.tree.leaves(field) for name, field in state._asdict().items()}
    del leaves["group_names"]
    return state._replace(**{name: x[0] if len(x) == 1 else None for name, x in leaves.items()})


def _epoch_metrics(state: GCRState) -> dict[str, jax.Array]:
    conflicts, votes = jnp.float32(state.last_conflicts), jnp.float32(state.last_votes)
    metrics = {
        "conflict_rate": conflicts.sum() / votes.sum(),
        "lr_scale": state.applied_scale.mean(),
    }
    if isinstance(state.group_names, dict) and state.group_names:
        rates, scales = jnp.unstack(conflicts / votes), jnp.unstack(state.applied_scale)
        for name, rate, scale in zip(sorted(state.group_names), rates, scales, strict=True):
            metrics[f"conflict_rate/{name}"] = rate
            metrics[f"lr_scale/{name}"] = scale
    return metrics
