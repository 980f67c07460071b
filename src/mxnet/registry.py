"""Registries that build the subclasses of a base class from their names or from JSON."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

_subclasses: defaultdict[type, dict[str, type]] = defaultdict(dict)


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the table from lower-case names to the registered subclasses of `base_class`."""
    return dict(_subclasses[base_class])


def supersede(base_class: type, classes: Iterable[type]) -> None:
    """Put each class in the place of the registered one of its name, under all of that one's aliases."""
    known, by_name = _subclasses[base_class], {klass.__name__: klass for klass in classes}
    known.update({key: by_name.get(klass.__name__, klass) for key, klass in known.items()})


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A class decorator that registers a subclass. Messages call such a class a `nickname`."""
    known = _subclasses[base_class]

    def register(klass: type, name: str | None = None) -> type:
        """Make a class available to `create` under its own name, or under `name`. Case does not matter."""
        if not (isinstance(klass, type) and issubclass(klass, base_class)):
            raise TypeError(f"cannot register {klass!r} as {nickname}: it is no subclass of {base_class.__name__}")
        key = (name or klass.__name__).lower()
        if known.get(key, klass) is not klass:
            warnings.warn(f"{klass!r} replaces {known[key]!r} as the {nickname} {key!r}", stacklevel=2)
        known[key] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A maker of class decorators that register a subclass under further names."""
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[type], type]:
        """Make a class available to `create` under each of these names."""

        def register_all(klass: type) -> type:
            for name in aliases:
                register(klass, name)
            return klass

        return register_all

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function that builds a registered subclass. Its first argument may also be passed as `nickname=`."""
    known = _subclasses[base_class]

    def create(*args: Any, **kwargs: Any) -> Any:
        """Build an instance from a name and arguments, from a dict, or from JSON. An instance is returned as it is."""
        if not args and nickname not in kwargs:
            raise TypeError(f"create needs the name of the {nickname}")
        wanted, rest = (args[0], args[1:]) if args else (kwargs.pop(nickname), ())
        if isinstance(wanted, str) and not wanted.startswith(("[", "{")):
            if wanted.lower() not in known:
                raise ValueError(
                    f"there is no {nickname} {wanted!r}; the registered ones are {', '.join(sorted(known))}"
                )
            return known[wanted.lower()](*rest, **kwargs)
        if not isinstance(wanted, (base_class, str, dict)):
            raise TypeError(f"the {nickname} must be a name, a dict, JSON or a {base_class.__name__}, not {wanted!r}")
        if rest or kwargs:
            raise TypeError(f"{wanted!r} is a complete {nickname} and takes no further arguments")
        if isinstance(wanted, base_class):
            return wanted
        description: Any = json.loads(wanted) if isinstance(wanted, str) else wanted
        return create(**description) if isinstance(description, dict) else create(description[0], **description[1])

    return create
