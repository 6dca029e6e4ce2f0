"""Dicts, whose keys are known as the model is read."""

from collections.abc import Iterable

from symgrad.graph.leaves import as_node
from symgrad.language.context import Context
from symgrad.language.sequences import items_of
from symgrad.language.table import define
from symgrad.language.values import Refusal, Value


class Dictionary(tuple):
    """To `for`, `in` and `len` it is the tuple of its keys. A change makes a new one."""

    entries: dict[Value, Value]

    @classmethod
    def of(cls, context: Context, pairs: Iterable[tuple[Value, Value]]) -> "Dictionary":
        entries = {_key(context, key): value for key, value in pairs}
        context.spend(tokens=len(entries))
        made = cls(entries)
        made.entries = entries
        return made

    def entry(self, context: Context, key: Value) -> Value:
        if (key := _key(context, key)) not in self.entries:
            known = ", ".join(repr(context.exact(x) or x) for x in self[:20])
            raise Refusal("the dict has no such key", f"It has: {known or 'none'}.")
        return self.entries[key]

    def method(self, context: Context, name: str, args: list[Value]) -> Value:
        match name, args:
            case "keys" | "values" | "items", []:
                return list(getattr(self.entries, name)())
            case "get", [key] | [key, _]:
                return self.entries.get(_key(context, key), *args[1:])
            case "copy", []:
                return self
        raise Refusal(
            f"this call of a dict's {name} is not available",
            "There are keys(), values(), items(), get(key, default) and copy().",
        )


def _key(context: Context, key: Value) -> Value:
    return key if isinstance(key, str) else as_node(context.integer(key, "a key that is no string"))


def pairs_of(context: Context, value: Value) -> list[tuple[Value, Value]]:
    """What `**value` stands for."""
    if not isinstance(value, Dictionary):
        raise Refusal("** unpacks only a dict", "For a list or an array, write one *.")
    context.spend(tokens=len(value))
    return list(value.entries.items())


@define("dict")
def dictionary(context: Context, items: Value = (), /, **named: Value) -> Dictionary:
    given = pairs_of(context, items) if isinstance(items, Dictionary) else items_of(context, items)
    pairs = [items_of(context, pair) for pair in given]
    if any(len(pair) != 2 for pair in pairs):
        raise Refusal("dict takes pairs of a key and a value", "Write dict(zip(names, values)).")
    return Dictionary.of(context, [*((key, value) for key, value in pairs), *named.items()])
