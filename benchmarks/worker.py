"""One contender in a process of its own, stopped whenever it is not its turn."""

import importlib
import multiprocessing
import os
import signal
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.cases import KEEPING, MODULES, Calls, Case
from benchmarks.resident import keep_freed_memory, peak_megabytes
from benchmarks.workloads.workload import Named, Problem

# A contender that takes longer than this to answer has failed.
PATIENCE_SECONDS = 120


class ContenderError(Exception):
    """A contender raised an exception, hung, or its process died."""


class Contender:
    """The worker's side: its methods are the requests that it answers."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.calls: Calls = {}

    def prepare(self, case: Case, problem: Problem) -> dict[str, Named]:
        module = importlib.import_module(f"benchmarks.contenders.{MODULES[self.name]}")
        self.calls = module.prepare(self.name, case, problem.unpickled())
        return {
            layout: {name: np.asarray(value) for name, value in call.unpack(call.run()).items()}
            for layout, call in self.calls.items()
        }

    def time(self, layout: str, seconds: float) -> list[float]:
        """The durations of the calls that fit in one turn, after those that warm the caches."""
        run = self.calls[layout].run
        durations: list[float] = []
        for span in (seconds / 4, seconds):
            durations.clear()
            now = time.perf_counter()
            deadline = now + span
            while now < deadline:
                start = time.perf_counter()
                run()
                now = time.perf_counter()
                durations.append(now - start)
            if durations[0] > 4 * seconds:  # Warm caches make no difference to so long a call.
                break
        return durations

    def memory(self, layout: str) -> float:
        return peak_megabytes(self.calls[layout].run)[0]


def serve(name: str, connection: Connection) -> None:
    os.setpgid(0, 0)  # The kernel then ends a stopped worker whose parent has died.
    if name in KEEPING:
        keep_freed_memory()
    contender = Contender(name)
    while True:
        try:
            request, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send(getattr(contender, request)(*arguments))
        except Exception as error:
            connection.send(ContenderError(f"{error!r}\n{traceback.format_exc()}"))


class Worker:
    """The parent's side. BLAS and OpenMP threads spin after a call, so idle workers stop."""

    def __init__(self, name: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(name, theirs))
        self.process.start()
        theirs.close()
        assert self.process.pid
        self.pid = self.process.pid

    def ask(self, request: str, *arguments: Any) -> Any:
        try:
            os.kill(self.pid, signal.SIGCONT)
            self.connection.send((request, arguments))
            if not self.connection.poll(PATIENCE_SECONDS):
                self.process.kill()
            answer = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            raise ContenderError(f"its process ended with {self.process.exitcode}") from None
        os.kill(self.pid, signal.SIGSTOP)
        if isinstance(answer, ContenderError):
            raise answer
        return answer

    def close(self) -> None:
        self.connection.close()
        if self.process.is_alive():
            os.kill(self.pid, signal.SIGCONT)
        self.process.join(timeout=5)
        self.process.kill()
