"""One line of `forward` or `backward`."""

from dataclasses import dataclass, replace

from symgrad.graph.leaves import Step
from symgrad.graph.node import Node
from symgrad.targets.wrapping import INDENT


@dataclass(frozen=True)
class Statement:
    code: str
    # What it computes, and its shape for a comment. A loop's own lines have neither.
    node: Node | None = None
    shape: str = ""
    # The variable that it defines for the rest of the function, and its key in the cache.
    identifier: str = ""
    key: str = ""

    @property
    def is_step(self) -> bool:
        """Whether it defines one of the model's steps for the rest of the function."""
        return bool(self.identifier and self.node and isinstance(self.node.op, Step))

    def indented(self) -> "Statement":
        """Inside a loop, where its variable lasts for one turn."""
        return replace(self, code=INDENT + self.code, identifier="", key="")
