"""Assigns the leaves of a parameter tree to named groups."""

from collections.abc import Callable
from typing import Any, Literal

import jax

type Groups = Literal["layer", "leaf"] | Callable[[Any], Any] | Any


def check_groups(groups: Groups) -> None:
    """Raises a `ValueError` for what can be neither a mode nor a tree of labels."""
    if groups is None or callable(groups):
        return
    is_tree = not jax.tree_util.all_leaves([groups])
    if not (is_tree or (isinstance(groups, str) and groups in ("layer", "leaf"))):
        raise ValueError(
            'groups must be None, "layer", "leaf", a tree of labels or a function that returns '
            f"one, got {groups!r}."
        )


def leaf_groups(groups: Groups, tree: Any) -> list[str]:
    """Returns the name of the group of each leaf of `tree`, in the order of `jax.tree.leaves`."""
    paths = [path for path, _ in jax.tree.leaves_with_path(tree)]
    if groups is None or not paths:
        return [""] * len(paths)
    if isinstance(groups, str):
        return [_name(path, groups) for path in paths]
    labels = groups(tree) if callable(groups) else groups
    try:
        labels = jax.tree.map(
            lambda label, subtree: jax.tree.map(lambda _: str(label), subtree), labels, tree
        )
    except ValueError as error:
        raise ValueError(f"groups must have the structure of the parameters: {error}") from error
    return jax.tree.leaves(labels)


def _name(path: tuple[Any, ...], mode: str) -> str:
    if path[-1:] == (jax.tree_util.GetAttrKey("value"),):  # nnx boxes each array in a Variable
        path = path[:-1]
    if mode == "layer":
        path = path[:-1]
    return jax.tree_util.keystr(path, simple=True, separator="/") or "root"
