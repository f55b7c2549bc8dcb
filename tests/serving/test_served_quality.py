"""The figures of what was served, against their definitions."""

import numpy as np
import pytest

from monolith import Label
from monolith_features.id_mapper import NO_ID
from monolith_serving.quality import served
from monolith_serving.quality.figures import Figures, compare, figures_of
from monolith_serving.quality.served import ServedQuality, ServedVersion
from monolith_serving.release import Release
from monolith_streaming.messages import ActionLog, FeatureLog


def show(quality, version, request, scores, user=NO_ID):
    logs = [FeatureLog(request_id=request, item_id=str(n)) for n in range(len(scores))]
    quality.add_shown(version, user, logs, np.array(scores))


def act(quality, request, item, kind, value=None):
    quality.add_actions([ActionLog(request_id=request, item_id=str(item), kind=kind, value=value)])


def test_the_auc_is_the_share_of_pairs_in_order():
    random = np.random.default_rng(0)
    scores, clicks = random.integers(9, size=200) / 10, random.random(200) < 0.3
    pairs = [(a > b) + (a == b) / 2 for a in scores[clicks] for b in scores[~clicks]]
    expected = 200, clicks.mean(), np.mean(pairs), scores.sum() / clicks.sum()
    assert list(vars(figures_of(scores, clicks, clicks)).values()) == pytest.approx(expected)


def test_a_click_is_what_the_first_label_calls_positive_among_what_was_shown():
    quality = ServedQuality(impression="show")
    liking, listing = ServedVersion("a", 1, Label("stars", at_least=4)), ServedVersion("a", 2, None)
    for version in (liking, listing):
        act(quality, request := str(version.version), 0, "stars", 5)  # It may come first.
        show(quality, version, request, [0.5, 0.25, 0.25, 0.9])
        for item, kind, value in ((0, "stars", 1), (1, "stars", 3), (3, "stars", 5)):
            act(quality, request, item, kind, value)
        for item in range(3):
            act(quality, request, item, "show")
    assert quality.figures("a", 1) == Figures(3, 1 / 3, 1.0, 1.0)
    assert quality.figures("a", 2) == Figures(3, 2 / 3, 0.75, None)
    assert quality.figures("b", 1) == Figures()


def test_only_the_latest_count_and_none_whose_actions_may_have_been_dropped(monkeypatch):
    monkeypatch.setattr(served, "_KEPT", 8)
    quality, version = ServedQuality(), ServedVersion("a", 1, Label("click"))
    for request in "abcdef":
        show(quality, version, request, [0.5, 0.5])
        act(quality, request, 0, "click")
    assert quality.figures("a", 1) == Figures(8, 0.5, 0.5, 1.0)
    for _ in range(8):
        act(quality, "other", 0, "click")
    assert quality.figures("a", 1) == Figures()
    assert quality.comparison("a", Release(1, 2, 0.5)) is None


@pytest.mark.parametrize("users", [130, 2000])
def test_equal_versions_are_told_apart_one_time_in_twenty(users):
    """Users differ much in how often they come and click, which an interval over impressions
    would miss."""
    random, apart, trials = np.random.default_rng(0), 0, 1000
    is_in_trial = np.array([Release(1, 2, 0.5).is_in_trial(user) for user in range(users)])
    for _ in range(trials):
        shown = np.repeat(np.arange(users), 5 * random.geometric(0.3, users))
        clicks = random.random(len(shown)) < random.beta(1, 6, users)[shown]
        found = compare(
            *((shown[own], clicks[own]) for own in (is_in_trial[shown], ~is_in_trial[shown]))
        )
        apart += found.low > 0 or found.high < 0
    print(f"told apart: {apart / trials}")
    assert 0.02 < apart / trials < 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5
