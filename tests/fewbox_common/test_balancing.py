from fewbox_common.balancing import balance_classes

ITEMS = ["a", "aa", "ab", "", "b", "aaa", "c"]  # the letters are an item's classes


def test_items_are_sorted_stably_by_their_rank_in_their_rarest_class():
    assert balance_classes(ITEMS, set) == ["a", "ab", "c", "aa", "b", "aaa"]


def test_a_limit_drops_the_items_of_a_higher_rank():
    assert balance_classes(ITEMS, set, limit=1) == ["a", "ab", "c"]
