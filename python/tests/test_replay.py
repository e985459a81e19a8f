import pickle
import re
import shutil

import pytest
from conftest import ROOT, record

import tokenroof

SPEEDS = {"memory_speed": "10GB/s", "disk_speed": "1GB/s", "gpu": "none"}


def manuals_lru():
    manual = (ROOT / "docs/python.md").read_text()
    scope = {}
    exec(re.search(r"```python\n(from collections.*?)\n\n\n(?!class)", manual, re.S)[1], scope)
    return scope["LRU"]()


def test_lru_in_python_gives_the_simulators_counts_at_every_budget(trace):
    plan = tokenroof.plan(trace, ram="50%", **SPEEDS)
    (points,) = [curve["points"] for curve in plan["curves"] if curve["policy"] == "lru"]
    assert len({point["total_misses"] for point in points}) > 10
    for point in points:
        ram = f"{point['ram_bytes']}B"
        replayed = trace.replay(manuals_lru(), ram)
        assert replayed == {**trace.replay("lru", ram), "policy": "LRU"}
        assert replayed["total_misses"] == point["total_misses"]
        assert replayed["total_disk_bytes"] == point["total_disk_bytes"]


class Newest:
    def __init__(self):
        self.held, self.steps = {}, []

    def begin_step(self, tokens):
        self.steps.append(tokens)

    def use(self, item, tokens):
        self.held[item] = tokens

    def evict(self, needed):
        victim = next(item for item in reversed(self.held) if item not in needed)
        del self.held[victim]
        return victim


def test_another_policy_gets_other_counts_and_sees_only_experts(trace):
    policy = Newest()
    misses = trace.replay(policy, "50%")["total_misses"]
    assert misses != trace.replay("lru", "50%")["total_misses"]
    assert policy.steps[1:] == [1] * 119
    assert all("_exps" in item.tensor_name and item.expert_id >= 0 for item in policy.held)


@pytest.mark.parametrize(
    ("evict", "message"),
    [
        (lambda self, needed: next(iter(needed)), "needed now"),
        (lambda self, needed: next(iter(self.held)), "not in memory"),
        (lambda self, needed: next(iter([])), "StopIteration"),
        (lambda self, needed: None, "returned None"),
    ],
)
def test_a_policy_that_cheats_gets_no_counts(trace, evict, message):
    with pytest.raises(tokenroof.Error, match=message):
        trace.replay(type("Cheat", (Newest,), {"evict": evict})(), "50%")


def test_a_policys_own_exception_comes_through(trace):
    with pytest.raises(ZeroDivisionError):
        trace.replay(type("Broken", (Newest,), {"evict": lambda *_: 1 / 0})(), "50%")


def test_wrong_arguments_are_named(trace):
    for policy, ram, message in [
        ("fifo", "1GB", "lrfu"),
        ("lru", 8, "unit"),
        (Newest, "1GB", "object"),
    ]:
        with pytest.raises(tokenroof.UsageError, match=message):
            trace.replay(policy, ram)


def test_a_trace_that_is_recorded_again_is_read_again(trace, model, tmp_path):
    copy = tokenroof.open(shutil.copy(trace, tmp_path / "t"))
    before = copy.replay("lru", "50%")
    assert pickle.loads(pickle.dumps(copy)).replay("lru", "50%") == before
    record(copy.path, model, seed=2)
    assert copy.replay("lru", "50%") != before
