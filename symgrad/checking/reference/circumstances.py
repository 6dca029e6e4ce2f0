"""What an operation of the reference may need to know of the run that it is a part of."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from symgrad.checking.points.point import Arrays
from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.steps import Steps
from symgrad.graph.network import Network

# The value that each call of `stop_gradient` has where nothing is shifted.
Held = dict[Hashable, Array]


@dataclass
class Circumstances:
    network: Network
    # It knows the calls and the turns around the operation.
    steps: Steps
    values: Arrays
    held: Held
    # Fills `held` by a run without shifts. None once that is not needed.
    run_unshifted: Callable[[], object] | None
