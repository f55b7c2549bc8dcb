"""A real API server and controller manager on loopback. With no kubelet, Pods stay Pending."""

import contextlib
import json
import secrets
import subprocess

from deploy.local.java_server import ENDS_WITH_PARENT
from deploy.local.ports import free_port
from tests.certificates import issue_certificates
from tests.checkout import tool
from tests.serving.waiting import eventually


class Kubernetes(contextlib.ExitStack):
    def start(self, folder):
        self._folder, self.config = folder, folder / "kubeconfig"
        tls, token = issue_certificates(folder / "tls", "127.0.0.1"), secrets.token_hex()
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        port = free_port()
        (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": tls["tls_ca"]}
        config = {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self.config.write_text(json.dumps(config))
        urls = {"listen_client_urls": etcd, "advertise_client_urls": etcd, "listen_peer_urls": peer}
        self._run("etcd", data_dir=folder / "etcd.data", **urls)
        self._run(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=port,
            endpoint_reconciler_type="none",
            tls_cert_file=tls["tls_cert"],
            tls_private_key_file=tls["tls_key"],
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_account_issuer="local",
            service_account_key_file=tls["tls_cert"],
            service_account_signing_key_file=tls["tls_key"],
            service_cluster_ip_range="10.0.0.0/24",
        )
        eventually(lambda: self.kubectl("get", "--raw=/readyz").returncode == 0)
        self._run("kube-controller-manager", kubeconfig=self.config, secure_port=0, leader_elect=0)

    def kubectl(self, *arguments, document=None):
        command = [tool("kubectl"), f"--kubeconfig={self.config}", *arguments]
        command += [f"--cache-dir={self._folder}/cache", *["--filename=-"] * bool(document)]
        return subprocess.run(command, input=json.dumps(document), capture_output=True, text=True)

    def create(self, document, *more):
        ended = self.kubectl("create", "--warnings-as-errors", *more, document=document)
        assert ended.returncode == 0, ended.stderr

    def get(self, namespace, kind):
        return json.loads(self.kubectl("get", kind, "-n", namespace, "-ojson").stdout)["items"]

    def _run(self, program, **flags):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in flags.items()]
        with (self._folder / f"{program}.log").open("w") as log:
            process = subprocess.Popen([*ENDS_WITH_PARENT, tool(program), *flags], stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
