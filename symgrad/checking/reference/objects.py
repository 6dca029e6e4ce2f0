"""What a name can stand for in the reference, beside arrays and Python's own values."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Module:
    name: str
    # What a frozen distribution, such as `norm(mu, sigma)`, adds to each call of its methods.
    args: tuple = ()
    named: tuple[tuple[str, Any], ...] = ()

    def completed(self, args: list, named: dict[str, Any]) -> tuple[list, dict[str, Any]]:
        if not (self.args or self.named):
            return args, named
        return [*args, *named.values(), *self.args], dict(self.named)


@dataclass(frozen=True)
class Builtin:
    name: str
    is_bare: bool = False


def is_complex(value: Any) -> bool:
    return isinstance(value, Module) and value.name == "_complex_"
