import threading
from types import SimpleNamespace

import torch
from numba.core.event import trigger_event

from hgb.tasks import LinkPrediction
from hgb.training import meter


def test_compiling_is_taken_off_by_the_clock_that_times_the_training(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(meter, "clock", lambda: now[0])
    with (running := meter.Meter(LinkPrediction.toy_problem(), torch.device("cpu"))).running():
        for _ in range(2):
            now[0] += 1
            with trigger_event("numba:compile"):
                now[0] += 10
                with trigger_event("numba:compile"):  # a kernel that this one calls
                    now[0] += 100
    assert running.seconds == 2


def test_a_wait_that_is_told_late_does_not_turn_the_clock_back(monkeypatch):
    waits = iter([b"0 0 0", b"0 1000000000 0"])
    monkeypatch.setattr(meter, "_LATEST", threading.local())
    monkeypatch.setattr(meter, "Path", lambda _: SimpleNamespace(read_bytes=lambda: next(waits)))
    assert meter.clock() == meter.clock()
