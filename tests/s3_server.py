"""SeaweedFS on loopback, with one bucket that a team shares with others."""

import contextlib
import json
import subprocess

import s3fs

from deploy.local.java_server import ENDS_WITH_PARENT
from deploy.local.ports import free_port, is_listening
from tests.checkout import tool
from tests.serving.waiting import eventually

BUCKET, PREFIX = "company", "team"
_TEAM = [f"{action}:{BUCKET}/{PREFIX}/*" for action in ("Read", "Write", "List")]


class S3Server(contextlib.ExitStack):
    """`environment` has the team's key, and `admin` is a client that may do anything."""

    def start(self, folder):
        rights = {"admin": ["Admin", "Read", "Write", "List"], "team": _TEAM}
        identities = [
            {"name": name, "credentials": [{"accessKey": name, "secretKey": name}], "actions": own}
            for name, own in rights.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        flags = ports | {
            "dir": folder,
            **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
        }
        command = [tool("weed"), "server", "-s3", *(f"-{k}={v}" for k, v in flags.items())]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen([*ENDS_WITH_PARENT, *command], stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        eventually(lambda: is_listening(ports["s3.port"]))
        url = f"http://127.0.0.1:{ports['s3.port']}"
        self.admin = s3fs.S3FileSystem(key="admin", secret="admin", endpoint_url=url)
        self.admin.mkdir(BUCKET)
        self.environment = {
            "AWS_ENDPOINT_URL": url,
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "team"),
        }
