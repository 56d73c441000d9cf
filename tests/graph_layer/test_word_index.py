from graph_layer.word_index import WordIndex

TEXTS = {"run": "She was running marathons", "cat": "我的猫叫豆豆", "dog": "他的狗很大", "the": "the and of"}


def filled():
    index = WordIndex()
    for item, text in TEXTS.items():
        index.add(item, text)
    return index


def test_it_matches_stems_and_chinese_but_not_stop_words():
    index = filled()
    assert [list(index.search(query)) for query in ("Who runs a marathon?", "猫的名字", "the 的")] == [
        ["run"],
        ["cat"],
        [],
    ]


def test_a_rare_word_counts_for_more():
    index = filled()
    index.add("again", "running late")
    index.add("rare", "marathon photos")
    index.add("thrice", "running water")
    scores = index.search("running marathon")
    assert scores["run"] > scores["rare"] > scores["again"]


def test_removing_a_text_undoes_adding_it():
    index = filled()
    index.add("extra", "a marathon 猫")
    index.remove("extra", "a marathon 猫")
    assert index.search("marathon 猫") == filled().search("marathon 猫")
