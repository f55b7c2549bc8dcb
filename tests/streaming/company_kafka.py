"""A broker with logins, where each role has only the rights that docs/kafka.md lists."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from unittest import mock

from confluent_kafka import admin

from deploy.local.java_server import class_path
from deploy.local.kafka import LocalKafka
from deploy.local.ports import free_port
from tests.certificates import issue_certificates
from tests.checkout import ROOT
from tests.serving.waiting import eventually
from tests.streaming.token_issuer import TokenIssuer

SECRET = "secret-9f31"
LOGINS = ("SCRAM-SHA-256", "SCRAM-SHA-512", "token URL", "token file", "AWS_MSK_IAM")
TOPICS = ("features", "actions", "examples", "dead-letters")
_SECURITY = "org.apache.kafka.common.security"
_OAUTH_MODULE = f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required;"
_SCRAM_MODULE = f"{_SECURITY}.scram.ScramLoginModule required;"


def documented_rights():
    """Each a role, a kind of resource, a name and an operation."""
    table = (ROOT / "docs/kafka.md").read_text().partition("## Rights")[2]
    for role, kind, names, operations in re.findall(
        r"\| (\w+) \| (.+?) \| (`.+`) \| (.+) \|", table
    ):
        for name in re.findall("`(.+?)`", names):
            yield from ((role, kind, name, each) for each in operations.split(", "))


class CompanyKafka(LocalKafka):
    """`kafka` is an administrator's way in."""

    def __init__(self, folder):
        self.issuer, self._ports = (
            TokenIssuer(folder, SECRET),
            {"SSO": free_port(), "MSK": free_port()},
        )
        self._tls = issue_certificates(folder / "tls", "127.0.0.1")
        pems = (Path(self._tls[part]).read_text() for part in ("tls_key", "tls_cert"))
        (folder / "keys.pem").write_text("".join(pems))
        source = ROOT / "tests/streaming/MskValidator.java"
        jars = class_path("kafka")
        subprocess.run(
            ["javac", "-proc:none", "-cp", jars, "-d", folder / "classes", source], check=True
        )
        validator = f"{_SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"
        settings = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "keys.pem",
            "sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": self.issuer.keys.as_uri(),
            "sasl.oauthbearer.expected.audience": "kafka",
            "sasl.oauthbearer.expected.issuer": "issuer",
            "listener.name.sso.scram-sha-256.sasl.jaas.config": _SCRAM_MODULE,
            "listener.name.sso.scram-sha-512.sasl.jaas.config": _SCRAM_MODULE,
            "listener.name.sso.oauthbearer.sasl.jaas.config": _OAUTH_MODULE,
            "listener.name.sso.oauthbearer.sasl.server.callback.handler.class": validator,
            "listener.name.msk.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.msk.oauthbearer.sasl.jaas.config": _OAUTH_MODULE,
            "listener.name.msk.oauthbearer.sasl.server.callback.handler.class": "MskValidator",
        }
        super().__init__(folder, secure_ports=self._ports, settings=settings)

    def __enter__(self):
        super().__enter__()
        self.create_topics(*TOPICS, partitions=1)
        for right in documented_rights():
            self.grant(*right)
        return self

    def grant(self, role, kind, name, operation):
        client = admin.AdminClient(self.kafka.client_settings())
        resource = admin.ResourceType[kind.upper().replace(" ", "_")], name.rstrip("*")
        pattern = admin.ResourcePatternType["PREFIXED" if name.endswith("*") else "LITERAL"]
        right = admin.AclOperation[operation.upper()], admin.AclPermissionType.ALLOW
        rule = *resource, pattern, f"User:{role}", "*", *right
        for change in client.create_acls([admin.AclBinding(*rule)]).values():
            change.result()
        for mechanism in (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512):
            how = admin.ScramCredentialInfo(mechanism, 4096)
            user = admin.UserScramCredentialUpsertion(role, how, SECRET.encode())
            client.alter_user_scram_credentials([user])[role].result()
        eventually(lambda: client.describe_acls(admin.AclBindingFilter(*rule)).result())

    @contextlib.contextmanager
    def logged_in(self, role, login="SCRAM-SHA-512", **more):
        """By the environment."""
        (file := self._folder / f"{role}.jwt").write_text(self.issuer.token(role))
        keys = {"brokers": f"127.0.0.1:{self._ports['SSO']}", "tls_ca": self._tls["tls_ca"]}
        keys |= {
            "token URL": {"token_url": self.issuer.url, "username": role, "password": SECRET},
            "token file": {"token_file": str(file)},
            "AWS_MSK_IAM": {"sasl_mechanism": login, "brokers": f"127.0.0.1:{self._ports['MSK']}"},
        }.get(login, {"sasl_mechanism": login, "username": role, "password": SECRET})
        environment = {f"MONOLITH_KAFKA_{key.upper()}": text for key, text in (keys | more).items()}
        environment |= {"AWS_ACCESS_KEY_ID": role, "AWS_SECRET_ACCESS_KEY": SECRET}
        environment |= {"AWS_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true"}
        with mock.patch.dict(os.environ, environment):
            yield
