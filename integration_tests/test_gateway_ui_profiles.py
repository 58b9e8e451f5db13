"""The web UI in Chromium: the views of runs and of heap profiles."""

import pytest
from heap_harness import Heap
from trace_harness import Tracer
from ui_harness import FILES_ON_PROFILES, SCENARIOS, record_heaps, record_runs, workspace_with_farm


@pytest.fixture(scope="module")
def recorded(bin_dir):
    """A gateway before a trace and a heap service, and facts about what they hold."""
    with workspace_with_farm(bin_dir) as (w, farm):
        for service in "trace", "heap":
            farm.add(service, dir=w.kiln_dir)
        yield farm.gateway(), record_runs(Tracer(w)) | record_heaps(Heap(w))


@pytest.mark.parametrize(
    "name", [name for name in SCENARIOS if SCENARIOS[name] in FILES_ON_PROFILES]
)
def test_a_view(recorded, play, name):
    gateway, facts = recorded
    play(gateway, name, **facts)
