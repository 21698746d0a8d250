"""Lets the bundles in one process share the pretrained models that they have in common."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

_Model = TypeVar("_Model")


class SharedModels:
    """It keeps no model alive: each is freed with the last bundle that uses it."""

    def __init__(self) -> None:
        self._models: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()

    def get(self, key: Hashable, load: Callable[[], _Model]) -> _Model:
        if (model := self._models.get(key)) is None:
            model = self._models[key] = load()
        return model
