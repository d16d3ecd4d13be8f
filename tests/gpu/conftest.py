import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest
import races
from assembler import assemble

from enzyme_numba.gpu.devices import queue_class, simulator

simulator.UNSET_BYTE = 0xFF  # A NaN in every float.


@pytest.fixture(scope="session")
def outside_the_simulator():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with mock.patch.dict("os.environ", NUMBA_ENABLE_CUDASIM="0"):
            process.submit(int).result()
        yield process


@pytest.fixture(autouse=True)
def generated(outside_the_simulator, monkeypatch):
    """Assembles every kernel that a test generates. Call it for those so far."""
    jobs, load = [], queue_class().load

    def load_and_assemble(kernel, fastmath):
        jobs.append(outside_the_simulator.submit(assemble, kernel, fastmath))
        return load(kernel, fastmath)

    def assembled():
        return [job.result() for job in jobs]

    monkeypatch.setattr(queue_class(), "load", staticmethod(load_and_assemble))
    yield assembled
    assembled()


@pytest.fixture(autouse=True)
def no_races(monkeypatch):
    races.watch(monkeypatch)
