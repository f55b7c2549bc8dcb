"""Clusters of real processes, and what can happen to them."""

import contextlib
import json
import os
import random
import signal
import time
import urllib.request
from pathlib import Path

import pytest

from benchmarks.hosts import can_make_hosts, two_hosts
from monolith.cluster.launcher import reserved_port
from monolith_base.files import Location
from monolith_ps.snapshot.reader import Snapshot
from tests.certificates import issue_certificates
from tests.end_to_end.test_processes import MONOLITH, SHELL, started
from tests.monolith.cluster.test_sharing import NUMBERED
from tests.monolith.command import json_of, run
from tests.oracle.chunks import sections, trained_ids
from tests.oracle.ids import slice_of

pytestmark = pytest.mark.slow
TRAINED = 113_356


@pytest.fixture(scope="module")
def job(real_data, tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "job.yaml"
    path.write_text(
        f"data: {{path: {real_data / 'movietweetings.csv.gz'}, time: timestamp}}\n"
        "label: {column: rating, at_least: 8}\n"
        "features: {user: {}, movie: {}}\n"
        "train: {holdout: 0.2, batch_size: 64, snapshot_every: 1, keep_snapshots: 100}\n"
    )
    return path


@pytest.fixture(scope="module")
def unbroken(job):
    """The AUC and the rows of one process."""
    auc = json_of("train", job, "--out", job.parent / "alone")["auc"]
    return auc, keys_in(Snapshot.latest(Location(job.parent / "alone")))


def keys_in(snapshot):
    return {(s["table"], id_) for s in sections(snapshot.row_chunks()) for id_ in s["ids"]}


def wait_for_an_increment(out, process):
    """Returns one as soon as it is committed, with most of the training still to come."""
    while not ((latest := Snapshot.latest(Location(out))) and latest.base):
        assert process.poll() is None
        time.sleep(0.01)
    assert latest.state.examples < 0.7 * TRAINED
    return latest


def launched(job, out, *flags):
    return started(*MONOLITH, "train", job, "--out", out, "--ps=2", "--workers=2", "--json", *flags)


def roles_of(launcher):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    commands = {int(pid): Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in children}
    return {f"{words[3]} {words[4][-1]}": pid for pid, words in commands.items()}


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    return False


def result_of(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return json.loads(output), errors


@pytest.mark.parametrize(
    ("role", "fault"),
    [
        (None, None),
        ("ps 1", "kill"),
        ("worker 1", "kill"),
        ("worker 0", "kill"),
        ("ps 0", "freeze"),
    ],
)
def test_two_asynchronous_workers_finish_with_the_auc_of_one(job, unbroken, tmp_path, role, fault):
    with launched(job, tmp_path) as launcher:
        increment, roles = wait_for_an_increment(tmp_path, launcher), roles_of(launcher)
        if fault:
            os.kill(roles[role], signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        if fault == "freeze":
            time.sleep(20)  # Long enough that the workers give up on their connections.
            os.kill(roles[role], signal.SIGCONT)
        result, errors = result_of(launcher)
    print(role, fault, result["auc"], unbroken[0], result["staleness"])
    assert result["auc"] == pytest.approx(unbroken[0], abs=0.005)
    assert ("starting it again" in errors) == (fault == "kill")
    assert "Traceback" not in errors
    assert not any(map(is_running, roles.values()))

    lost = unbroken[1] - keys_in(Snapshot.latest(Location(tmp_path)))
    assert not lost & keys_in(increment)
    assert all(role == "ps 1" and slice_of(id_) >= 128 for _, id_ in lost)
    lines = (tmp_path / "logs/ps-1.log").read_text().splitlines()
    assert json.loads(lines[-1]).items() >= {"role": "ps", "message": "the job is done"}.items()


@pytest.mark.parametrize(("seed", "changes"), [(0, []), (1, ["--set=data.time=n"])])
def test_seeded_kills_and_another_number_of_workers_skip_no_example(tmp_path, seed, changes):
    """A shard that is killed loses its rows' latest changes, so only the other's can tell."""
    chance, out, rows, padding = random.Random(seed), tmp_path / "run", 120_000, "x" * 100
    text = "".join(f"{n},{n % 2},{padding}\n" for n in range(rows))  # Enough for several splits.
    (tmp_path / "rows.csv").write_text(f"n,click,note\n{text}")
    (job := tmp_path / "job.yaml").write_text(NUMBERED)
    flags, lost = [*changes, "--set=train.batch_size=8", "--set=train.snapshot_every=1"], seed % 2

    def wait_for_progress(launcher):
        def step():
            return latest.state.step if (latest := Snapshot.latest(Location(out))) else 0

        before = step()
        while step() == before:
            assert launcher.poll() is None
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.3))

    with launched(job, out, *flags) as launcher:
        for role in chance.sample(["worker 0", "worker 1", f"ps {lost}"], 3):
            wait_for_progress(launcher)
            os.kill(roles_of(launcher)[role], signal.SIGKILL)
            time.sleep(1)  # For a snapshot that was under way.
        wait_for_progress(launcher)
        launcher.send_signal(signal.SIGINT)
        assert launcher.wait(100) == 130
    with launched(job, out, *flags, "--workers=3") as launcher:
        assert 0 < result_of(launcher)[0]["examples"] < rows
    untrained = set(range(rows)) - trained_ids(Snapshot.latest(Location(out)))
    assert all(slice_of(id_) // 128 == lost for id_ in untrained)
    assert len(untrained) < rows / 5


def test_a_shard_that_stays_frozen_is_named_by_the_deadline(job, tmp_path):
    with launched(job, tmp_path, "--set=cluster.deadline=20") as launcher:
        wait_for_an_increment(tmp_path, launcher)
        os.kill((roles := roles_of(launcher))["ps 1"], signal.SIGSTOP)
        errors = launcher.communicate(timeout=200)[1]
    assert launcher.returncode == 1
    assert "error: ps 1 at 127.0.0.1" in errors
    assert not any(map(is_running, roles.values()))


def test_ctrl_c_saves_and_one_process_goes_on_from_there(job, unbroken, tmp_path):
    with launched(
        job, tmp_path, "--set=cluster.synchronous=true", "--set=sync.every=1"
    ) as launcher:
        increment, roles = wait_for_an_increment(tmp_path, launcher), roles_of(launcher)
        second = run("train", job, "--out", tmp_path, "--ps=1")
        assert second.stderr.startswith(f"error: {tmp_path}: another run is training")
        launcher.send_signal(signal.SIGINT)
        assert launcher.wait(100) == 130
    assert not any("Traceback" in log.read_text() for log in tmp_path.glob("logs/*"))
    assert not json_of("sync", "status", tmp_path)["trainers"]
    assert not any(map(is_running, roles.values()))
    done = json_of("inspect", tmp_path)["examples"]
    assert increment.state.examples < done < TRAINED
    result = json_of("train", job, "--out", tmp_path)
    assert result["examples"] == TRAINED - done
    assert result["auc"] == pytest.approx(unbroken[0], abs=0.005)


def test_roles_end_when_their_launcher_is_killed(job, tmp_path):
    with launched(job, tmp_path) as launcher:
        wait_for_an_increment(tmp_path, launcher)
        roles = roles_of(launcher)
        launcher.kill()
        launcher.communicate(timeout=100)  # The chief holds the pipes.
    limit = time.monotonic() + 60
    while any(map(is_running, roles.values())):
        assert time.monotonic() < limit
        time.sleep(0.1)


def test_roles_find_each_other_by_tf_config_serve_metrics_and_exit_0(job, tmp_path):
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(reserved_port()).getsockname()[1] for _ in range(4)]
        cluster = {"ps": [f"localhost:{ports[0]}"], "chief": [f"localhost:{ports[1]}"]}
        roles = []
        for role, task, port in (("ps", "ps", ports[2]), ("worker", "chief", ports[3])):
            config = {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": task}})}
            command = [*MONOLITH, role, job, "--out", tmp_path, "--metrics-port", port]
            roles.append(stack.enter_context(started(*command, env=SHELL | config)))
        wait_for_an_increment(tmp_path, roles[1])
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pages = [opener.open(f"http://127.0.0.1:{port}/metrics").read() for port in ports[2:]]
        assert b'monolith_table_rows{table="user"}' in pages[0]
        assert b"monolith_examples_total 0.0" not in pages[1]
        for role in roles:
            errors = role.communicate(timeout=300)[1]
            assert role.returncode == 0
            assert all(json.loads(line)["level"] == "info" for line in errors.splitlines())


@pytest.mark.skipif(not can_make_hosts(), reason="network namespaces need root and iproute2")
def test_training_over_mutual_tls_outlasts_a_cut_link(job, unbroken, tmp_path):
    with two_hosts() as hosts, contextlib.ExitStack() as stack:
        a, b = (host.address for host in hosts)
        flags = [f"--ps-addresses={a}:7000,{b}:7000", f"--worker-addresses={a}:7001,{b}:7001"]
        for key, file in issue_certificates(tmp_path / "tls", a, b).items():
            flags.append(f"--{key.replace('_', '-')}={file}")
        roles = [
            stack.enter_context(
                started(
                    *(*host.prefix, *MONOLITH, *role, job, *flags),
                    *("--out", tmp_path, "--index", index, "--bind", host.address),
                    env=SHELL | {"PATH": os.environ["PATH"]},
                )
            )
            for role in (["worker", "--json"], ["ps"])
            for index, host in enumerate(hosts)
        ]
        wait_for_an_increment(tmp_path, roles[0])
        hosts[1].set_link("down")
        time.sleep(20)
        hosts[1].set_link("up")
        result, errors = result_of(roles[0])
        assert [role.wait(60) for role in roles] == [0] * 4
    print("cut link", result["auc"], unbroken[0])
    assert f"ps 1 at {b}:7000 answers again" in errors
    assert result["auc"] == pytest.approx(unbroken[0], abs=0.005)
    assert keys_in(Snapshot.latest(Location(tmp_path))) == unbroken[1]
