"""WebHDFS, against two real NameNodes."""

import http.server
import threading
import time

import pytest

from deploy.local.commands import Command
from deploy.local.ports import free_port
from monolith_base.files import Location
from monolith_base.retries import PAUSES
from monolith_ps.snapshot.reader import Snapshot
from tests.monolith.command import json_of
from tests.monolith.training.test_stream import job_for
from tests.streaming.events import produce
from tests.streaming.joined import joined_examples


def test_a_large_file_goes_into_an_erasure_coded_folder(hdfs_cluster, hdfs):
    folder, content = Location(hdfs), bytes(range(251)) * 80_000
    (folder / "first").write(lambda: [b""])
    policy, path = ("-policy", "XOR-2-1-1024k"), f"/{folder.name}"
    hdfs_cluster.run_tool("ECAdmin", "-enablePolicy", *policy)
    hdfs_cluster.run_tool("ECAdmin", "-setPolicy", "-path", path, *policy)
    (folder / "large").write(lambda: [content[:12_000_000], content[12_000_000:]])
    assert (folder / "large").read() == content
    assert folder._system.ask(path, lambda client: client.status(f"{path}/large"))["ecBit"]

    with pytest.raises(KeyboardInterrupt), (folder / "large").create() as file:
        file.write(bytes(9_000_000))
        raise KeyboardInterrupt
    assert [(child.name, child.size()) for child in folder.children()] == [
        ("first", 0),
        ("large", len(content)),
    ]


def test_a_refused_upload_says_why(hdfs):
    (Location(hdfs) / "first").write(lambda: [b""])
    with pytest.raises(PermissionError, match="user=nobody"):
        Location(hdfs.replace("//", "//nobody@") + "/large").write(lambda: [bytes(20_000_000)])


def test_training_goes_on_through_a_failover(hdfs_cluster, hdfs, new_topic, tmp_path):
    def saved():
        return (snapshot := Snapshot.latest(Location(hdfs))) and snapshot.state.examples

    topic, examples = new_topic(), joined_examples()
    often = "--set=stream.follow=true", "--set=train.snapshot_every=1"
    produce(topic, examples[:1000])
    arguments = "train", job_for(topic, tmp_path), f"--out={hdfs}", *often
    with Command(tmp_path / "train", "monolith", *arguments) as training:
        training.wait_for(lambda: saved() == 1000)
        hdfs_cluster.name_nodes[0].kill()
        produce(topic, examples[1000:2000])
        time.sleep(sum(PAUSES) + 3)  # Longer than a failed call is tried again.
        hdfs_cluster.activate(1)
        produce(topic, examples[2000:])
        training.wait_for(lambda: saved() == 3000)
        assert training.process.poll() is None
    assert json_of("inspect", hdfs)["tables"]["number"]["rows"] == 3000


def test_a_token_is_read_anew_from_its_file_and_stays_out_of_errors(tmp_path, monkeypatch):
    """HDFS looks at tokens only under Kerberos, so a plain server stands in for it."""
    asked = []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            fault = f'{{"exception": "SecurityException", "message": "InvalidToken {self.path}"}}'
            self.send_response(403)
            self.end_headers()
            self.wfile.write(f'{{"RemoteException": {fault}}}'.encode())

    monkeypatch.setenv("MONOLITH_HDFS_TOKEN_FILE", str(file := tmp_path / "token"))
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for token in ("first-9f31", "second-9f31"):
            file.write_text(f"{token}\n")
            with pytest.raises(PermissionError, match="InvalidToken") as refusal:
                Location(f"webhdfs://127.0.0.1:{server.server_port}/a").is_file()
            assert (f"delegation={token}" in asked[-1], token in str(refusal.value)) == (
                True,
                False,
            )
        server.shutdown()


def test_a_user_id_with_no_name_is_told_to_give_one(monkeypatch):
    for name in ("HADOOP_USER_NAME", "LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 2**31 - 7)
    with pytest.raises(PermissionError, match="set HADOOP_USER_NAME"):
        Location(f"webhdfs://127.0.0.1:{free_port()}/a").is_file()
