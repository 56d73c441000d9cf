import random

import pytest

from cache_policies.eviction import POLICIES, Ledger, Usage
from cache_policies.ports import Changes


@pytest.mark.parametrize("name", POLICIES)
def test_a_ledger_holds_its_capacity_and_spares_the_newcomer(name):
    chance, ledger, held = random.Random(1), Ledger(POLICIES[name](20), 20), set()
    for now in range(5_000):
        key = str(int(chance.paretovariate(0.4)))
        if key in held and chance.random() < 0.05:
            held.remove(key)
            ledger.apply(Changes(now, False, {}, [key]), [])
        elif key in held:
            assert ledger.touch(key, now)
        else:
            ledger.admit({key: Usage(now, now)})
            assert ledger.doomed <= held and len(ledger.doomed) == (len(held) == 20)
            held = held - ledger.doomed | {key}
            ledger.doomed.clear()


def test_a_lower_capacity_at_start_up_keeps_the_best():
    ledger = Ledger(POLICIES["lfu"](2), 2)
    ledger.admit({key: Usage(0, at, uses) for at, (key, uses) in enumerate({"a": 5, "b": 1, "c": 4, "d": 0}.items())})
    assert ledger.doomed == {"b", "d"}


def test_the_curve_weighs_strength_against_time():
    def victim(**items):
        policy = POLICIES["forgetting_curve"](10)
        for key, usage in items.items():
            policy.admit(key, usage)
        return policy.victim()

    assert victim(recalled=Usage(0, 0, uses=3), fresh=Usage(60, 60)) == "fresh"
    assert victim(important=Usage(0, 0, importance=4), fresh=Usage(60, 60)) == "fresh"
    assert victim(recalled=Usage(0, 0, uses=3), fresh=Usage(1e7, 1e7)) == "recalled"
