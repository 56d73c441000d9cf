from cache_policies.recent import CHARACTERS, recent


def test_text_within_tuples_counts_towards_the_bound():
    worked_out = []
    kept = recent(lambda text, calls: worked_out.append(text) or text)
    calls = (("write_file", "x" * (CHARACTERS // 4)),)
    for text in ("first", "first", *"abcdefghijkl", "first"):
        kept(text, calls)
    assert worked_out.count("first") == 2
