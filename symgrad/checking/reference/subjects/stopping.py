"""`stop_gradient` keeps the value that it has at the point itself, however the arguments move."""

from symgrad.checking.reference.arithmetic import Array
from symgrad.checking.reference.circumstances import Circumstances
from symgrad.checking.reference.operations import Operations


class Stopping(Operations):
    circumstances: Circumstances

    def stop_gradient(self, x: Array) -> Array:
        run, arithmetic = self.circumstances, self._arithmetic
        if run.run_unshifted:
            # Its comparisons are not those of this run.
            decisions, arithmetic.decisions = arithmetic.decisions, None
            run.run_unshifted()
            run.run_unshifted, arithmetic.decisions = None, decisions
        return run.held.setdefault((run.steps.site, run.steps.counts), self._array(x).copy())

    detach = stop_gradient
