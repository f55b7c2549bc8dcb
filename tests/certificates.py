import shutil
import subprocess

import pytest


def issue_certificates(folder, *hosts):
    """A new authority and a certificate for the `hosts`, as the arguments of a `Network`."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder.mkdir(exist_ok=True)
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ",".join(f"IP:{host}" for host in hosts)
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=role -keyout role.key -out role.pem -CA ca.pem -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={names}",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    files = {"tls_cert": "role.pem", "tls_key": "role.key", "tls_ca": "ca.pem"}
    return {key: str(folder / name) for key, name in files.items()}
