"""Which version answers, and how two are compared."""

import shutil

import numpy as np
import pytest
from prometheus_client import REGISTRY

import monolith
from monolith import Feature, InputError
from monolith_base.files import Location
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from tests.monolith.command import json_of, output_of, run
from tests.monolith.online.calls import CLICKS, live, page_of
from tests.serving.calls import channel_to, predict
from tests.serving.waiting import eventually

USERS = range(200)


def chance(items):
    return np.where(np.asarray(items) % 4 == 0, 0.6, 0.1)


def train(folder, version, count, is_good=True, more=()):
    random = np.random.default_rng(version)
    users, items = random.integers(200, size=count), random.integers(20, size=count)
    rows = {
        "user": users,
        "item": items,
        "click": (random.random(count) < chance(items)) == is_good,
    }
    features, tower = dict.fromkeys(["user", "item", *more], Feature()), monolith.models.FM()
    keys = {"directory": folder / f"v{version}", "name": "shop", "version": version, "xla": False}
    trainer = monolith.Trainer(features, tower, "click", tables=tower.table(), **keys)
    trainer.fit(rows | dict.fromkeys(more, users % 2))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    train(folder, 1, 5000)
    train(folder, 2, 5000, is_good=False, more=["device"])
    train(folder, 3, 39)
    return folder


def copy(trained, folder, *versions):
    for version in versions:
        shutil.copytree(trained / f"v{version}", folder / f"v{version}")


def versions_of(client, **more):
    return [client.rank({"user": user} | more, [{"item": 1}])[0].version for user in USERS]


def gauge(name, version):
    return REGISTRY.get_sample_value(f"monolith_{name}", {"model": "shop", "version": str(version)})


def test_a_promoted_version_keeps_its_users_whatever_comes_later(trained, tmp_path, caplog):
    copy(trained, tmp_path, 1, 2)
    with LocalRanker([Location(tmp_path)], RankerSettings()) as role:
        client = monolith.RankerClient(role.rest.url, "shop")

        def default():
            return client.rank({}, [{"item": 1}])[0].version

        assert default() == 2
        assert "gets all users" in output_of("promote", tmp_path, "--version", 1)
        eventually(lambda: default() == 1)
        copy(trained, tmp_path, 3)
        eventually(lambda: len(role.catalog.entries) == 3)
        assert set(versions_of(client)) == {1}
        assert (
            monolith.RankerClient(role.rest.url, "shop", version=3).rank({}, [{}])[0].version == 3
        )

        done = json_of("promote", tmp_path / "v2", "--version", 2, "--share", 0.2)
        assert (done["rest"], done["by"], done["warning"]) == (1, "user", None)
        eventually(lambda: 2 in versions_of(client))
        few = versions_of(client)
        assert 25 < few.count(2) < 55 and default() == 1
        assert versions_of(client, device=1) == few  # Which only version 2 reads.
        with channel_to(role.server.address) as channel:
            asked = ({"user": [str(user)], "item": [1]} for user in USERS[:40])
            assert [predict(channel, inputs).model_spec.version.value for inputs in asked] == few[
                :40
            ]
        monolith.promote(tmp_path, 2, 0.5)
        eventually(lambda: gauge("version_share", 2) == 0.5)
        more = versions_of(client)
        assert 80 < more.count(2) < 120 and all(np.array(more)[np.array(few) == 2] == 2)
        assert "takes traffic" not in caplog.text
        monolith.promote(tmp_path, 2, 0)
        eventually(lambda: set(versions_of(client)) == {1})
    with LocalRanker([Location(tmp_path)], RankerSettings()) as role:
        assert set(versions_of(monolith.RankerClient(role.rest.url, "shop"))) == {1}


def test_a_takeover_by_a_version_with_little_data_is_told_everywhere(trained, tmp_path, caplog):
    copy(trained, tmp_path, 1)
    with LocalRanker([Location(tmp_path)], RankerSettings()) as role:
        copy(trained, tmp_path, 3)
        warning = "version 3 takes traffic with only 39 examples trained, where version 1 has 5,000"
        eventually(lambda: warning in caplog.text)
        assert warning in page_of(role.rest.url)
        assert (gauge("version_undertrained", 3), gauge("version_undertrained", 1)) == (1, 0)
        assert warning in run("promote", tmp_path, "--version", 3).stderr


def test_a_promotion_that_cannot_be_is_refused(trained, tmp_path):
    copy(trained, tmp_path, 1)
    for arguments, message in (
        ((2,), "no version 2 .* but shop version 1"),
        ((1, 50), "from 0 to 1"),
        ((1, float("nan")), "from 0 to 1"),
        ((1, 0.5), "no other version"),
    ):
        with pytest.raises(InputError, match=message):
            monolith.promote(tmp_path, *arguments)
    copy(trained, tmp_path, 2)
    with pytest.raises(InputError, match="did you mean 'user'"):
        monolith.promote(tmp_path, 2, 0.5, by="usr")


@pytest.mark.parametrize(
    ("before", "version", "rest"),
    [
        ([], 2, 3),
        ([], 3, 2),
        ([(1, 1)], 3, 1),
        ([(1, 1), (2, 0.1), (2, 0), (3, 1)], 3, 1),
        ([(2, 1), (1, 1), (3, 1)], 3, 1),
        ([(3, 1), (2, 1)], 2, 3),
        ([(1, 1), (2, 0.1)], 1, None),
    ],
)
def test_the_rest_of_the_users_get_a_version_that_they_have_had(
    trained, tmp_path, before, version, rest
):
    copy(trained, tmp_path, 1, 2, 3)
    for promotion in before:
        monolith.promote(tmp_path, *promotion)
    if rest:
        assert monolith.promote(tmp_path, version, 0.5).rest == rest
    else:
        with pytest.raises(InputError, match="has the users already"):
            monolith.promote(tmp_path, version, 0)


@pytest.mark.slow
def test_on_simulated_users_the_served_figures_pick_the_good_version(trained, tmp_path):
    """The bad one has learned the opposite of their taste."""
    copy(trained, tmp_path, 1, 2)
    monolith.promote(tmp_path, 2, 0.5)
    keys = {"directory": tmp_path / "v1", "also": [tmp_path / "v2"]}
    with live(tmp_path, CLICKS, **keys) as role:
        client, random, seen = role.client(), np.random.default_rng(0), set()
        for user in [*USERS] * 2:
            candidates = [{"item": item} for item in random.permutation(20)[:8].tolist()]
            for shown in client.rank({"user": user}, candidates, top_k=3):
                seen.add((user, shown.version))
                if random.random() < chance(shown.candidate["item"]):
                    client.send_action(shown.request_id, shown.candidate["item"])
        eventually(lambda: gauge("served_impressions", 1) + gauge("served_impressions", 2) == 1200)
        assert len(seen) == len(USERS)
        assert gauge("trial_low", 2) < gauge("trial_difference", 2) < gauge("trial_high", 2) < -0.2
        assert gauge("served_click_rate", 2) == pytest.approx(0.1, abs=0.04)
        assert gauge("served_auc", 1) > 0.65
        assert gauge("served_calibration", 1) < 1.3 < 5 < gauge("served_calibration", 2)
        assert "Version 1 is better." in page_of(role.url)
