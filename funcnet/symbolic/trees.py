"""This takes apart and rebuilds trees: tuples, lists and dicts of numbers or arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from funcnet.pickles import stored_by_fields

Tree: TypeAlias = np.ndarray[Any, Any] | float | Sequence["Tree"] | Mapping[Any, "Tree"] | None
Nest = TypeVar("Nest")  # a user's own tree, where a result has the structure of an argument
Path: TypeAlias = tuple[Any, ...]


@stored_by_fields
class Branch(NamedTuple):
    """The containers of a tree, without its leaves. A leaf's own structure is None."""

    kind: type
    keys: tuple[Any, ...]
    children: tuple["Branch | None", ...]


Structure: TypeAlias = Branch | None


# `isinstance` would ask a tracer for its `__class__`, which is slow.
_CONTAINERS = (tuple, list, dict, type(None))


def _parts(tree: Any) -> Any:
    return tree.values() if isinstance(tree, dict) else tree or ()


def structure_of(tree: Any) -> Structure:
    if not issubclass(kind := type(tree), _CONTAINERS):
        return None
    children = tuple(map(structure_of, _parts(tree)))
    if issubclass(kind, dict):
        return _branch(dict, tuple(tree), children)
    return _branch(kind, tuple(range(len(children))), children)


def _branch(*fields: Any) -> Branch:
    return tuple.__new__(Branch, fields)  # twice as quick as calling the class


def leaves(tree: Tree) -> list[Any]:
    if not issubclass(type(tree), _CONTAINERS):
        return [tree]
    found = []
    for part in _parts(tree):
        if issubclass(type(part), _CONTAINERS):
            found += leaves(part)
        else:
            found.append(part)
    return found


def leaves_like(structure: Structure, tree: Any) -> list[Any]:
    """What `tree` holds where `structure` has leaves. Dicts are matched by key."""
    if structure is None:
        return [tree]
    if not _fits(structure, tree):
        came = type(tree).__name__ + (f" of {len(tree)}" if getattr(tree, "ndim", 0) else "")
        raise ValueError(
            f"Expected {describe(structure)}, but got {describe(structure_of(tree), came)}. "
            "Keep the same tuples, lists and dict keys throughout."
        )
    pairs = zip(structure.keys, structure.children, strict=True)
    return [leaf for key, child in pairs for leaf in leaves_like(child, tree[key])]


def leaves_matcher(branch: Branch) -> Callable[[Any], Sequence[Any] | None]:
    """Return a quick `leaves_like`, which gives None unless a tree has just these containers."""
    kind, keys, count = branch.kind, branch.keys, len(branch.keys)
    inner = [(i, leaves_matcher(x)) for i, x in enumerate(branch.children) if x][::-1]

    def matching(tree: Any) -> Sequence[Any] | None:
        if type(tree) is not kind or len(found := [*_parts(tree)]) != count:
            return None
        if isinstance(tree, dict) and tuple(tree) != keys:
            return None
        for i, of_child in inner:
            if (more := of_child(found[i])) is None:
                return None
            found[i : i + 1] = more
        return found

    return matching


def _fits(branch: Branch, tree: Any) -> bool:
    if branch.kind is dict or isinstance(tree, dict):
        return branch.kind is dict and isinstance(tree, dict) and tree.keys() == set(branch.keys)
    if isinstance(tree, (tuple, list)) or getattr(tree, "shape", None):
        return len(tree) == len(branch.keys)
    return tree is None and not branch.keys


def describe(structure: Structure, leaf: str = "a number or array") -> str:
    if structure is None:
        return leaf
    if structure.kind is dict:
        return f"a dict with keys {list(structure.keys)}"
    if structure.kind is type(None):
        return "None"
    return f"a {structure.kind.__name__} of {len(structure.keys)}"


def assemble_tree(structure: Structure, values: Iterable[Any]) -> Tree:
    """The tree of this structure that has `values` as its leaves."""
    return _grow(structure, iter(values))


def _grow(structure: Structure, values: Iterator[Any]) -> Tree:
    if structure is None:
        leaf: Tree = next(values)
        return leaf
    grown = [next(values) if x is None else _grow(x, values) for x in structure.children]
    return _container(structure, grown)


def _container(branch: Branch, parts: Iterable[Tree]) -> Tree:
    if branch.kind is dict:
        return dict(zip(branch.keys, parts, strict=False))
    return None if branch.kind is type(None) else getattr(branch.kind, "_make", branch.kind)(parts)


def map_leaves(f: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `f` to each leaf of `tree`, with the matching parts of `others`.

    >>> map_leaves(lambda a, b: a + b, {"w": [1, 2]}, {"w": [10, 20]})
    {'w': [11, 22]}
    """
    if (structure := structure_of(tree)) is None:
        leaf: Tree = f(tree, *others)
        return leaf
    matching = [leaves_like(structure, other) for other in others]
    return assemble_tree(structure, map(f, leaves(tree), *matching))


def paths(structure: Structure) -> list[Path]:
    """The keys that lead to each leaf."""
    if structure is None:
        return [()]
    pairs = zip(structure.keys, structure.children, strict=True)
    return [(key, *path) for key, child in pairs for path in paths(child)]


def places_in(tree: Tree) -> list[Path]:
    """The keys and then the indices that lead to each number."""
    pairs = zip(paths(structure_of(tree)), leaves(tree), strict=True)
    return [path + index for path, leaf in pairs for index in np.ndindex(np.shape(leaf))]
