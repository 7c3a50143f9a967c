from fewbox_common.progress import PROGRESS, track_progress


def test_a_callback_replaces_the_bar_and_gets_each_item_once_it_is_processed(capsys):
    events = []
    with PROGRESS.set(lambda *report: events.append(report)):
        for item in track_progress("Labelling", "ab", total=5, initial=3):
            events.append(item)
    assert events == ["a", ("Labelling", 4, 5), "b", ("Labelling", 5, 5)]
    assert capsys.readouterr().err == ""


def test_a_bar_is_drawn_unless_progress_is_off(capsys):
    for is_on in (True, False):
        with PROGRESS.set(is_on):
            assert list(track_progress("Labelling", "ab", 2)) == ["a", "b"]
        assert ("2/2" in capsys.readouterr().err) == is_on
