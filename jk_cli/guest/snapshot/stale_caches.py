"""Finds the variables that may keep results which were computed from data that is now undone."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Iterable

from ..inspect.kinds import base_named
from ..inspect.previews import length_of
from ..inspect.static import attributes, class_attribute
from ..inspect.summaries import variables_of
from ..reach import CachedFunction, Reach, is_own_class, is_own_memoised, reach_of
from .caches import is_named_like_a_cache

_SECONDS = 0.2
_VARIABLES_CHECKED = 10


def _keeps_results(value: Any) -> bool:
    return any(
        type(class_attribute(type(value), name)) is cached_property
        or (is_named_like_a_cache(name, False) and held is not None and length_of(held) != 0)
        for name, held in attributes(value).items()
    )


def _keepers(reach: Reach) -> Iterable[Any]:
    for cls, group in reach.groups():
        if cls is CachedFunction:
            yield from (f for f in group if is_own_memoised(f) and f.cache_info().currsize)
        elif base_named(cls, ["pandas.GroupBy"]):
            yield from group
        elif is_own_class(cls):
            yield from filter(_keeps_results, group)


def stale_caches(shell: Any, words: set[str], undone: dict[str, Any]) -> list[str]:
    """`words` are those of all the code that saw the `undone` variables as they no longer are."""

    def depends(name: str) -> bool:
        reach = reach_of(shell, [name], _SECONDS)
        is_named = not reach.names.isdisjoint(undone)
        return is_named or any(reach.has_found(id(value)) for value in undone.values())

    variables = variables_of(shell).keys() - undone.keys()
    used = reach_of(shell, words & variables, _SECONDS)
    suspects = sorted(variables & set(map(used.variable_of, _keepers(used))))
    return list(filter(depends, suspects[:_VARIABLES_CHECKED]))
