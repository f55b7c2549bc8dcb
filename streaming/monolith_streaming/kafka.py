"""How to reach a Kafka cluster, for the Python client and for Flink's Java one."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from typing import Any

from monolith_streaming import logins
from monolith_streaming.errors import StreamError
from monolith_streaming.setting_files import read_settings, read_text

_PREFIX = "MONOLITH_KAFKA_"
_DEFAULTS = {
    "reconnect.backoff.max.ms": 1000,
    "log_level": 0,  # It would log each failed try. Our messages say what matters, once.
}
# With another value of one of these, records would be lost, repeated or not counted.
_OURS = {
    *("auto.offset.reset", "enable.auto.commit", "enable.partition.eof", "isolation.level"),
    *("delivery.report.only.error", "group.id", "transactional.id"),
}


@dataclasses.dataclass(frozen=True)
class Kafka:
    """An argument that is not given comes from the environment, as MONOLITH_KAFKA_BROKERS does.

    The password comes only from `password_file` or MONOLITH_KAFKA_PASSWORD.

    Args:
        brokers: "HOST:PORT,...". By default, 127.0.0.1:9092.
        tls: Encrypts, trusting the system's authorities. Any other `tls_` argument implies it.
        tls_ca, tls_cert, tls_key: PEM files.
        username: Logs in by SASL. With `token_url` it is the client's id there.
        sasl_mechanism: "PLAIN" by default, "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER" or
            "AWS_MSK_IAM".
        token_url, token_scope: Where OAUTHBEARER gets its tokens, and for which scope.
        token_file: Instead, a JWT that another program keeps fresh.
        group: The readers' consumer group, and the start of the joiner's names. By default
            "monolith".
        settings_file, java_settings_file: Lines of KEY=VALUE for librdkafka, and for the joiner's
            Java producer. They go over all the above.
        settings: More for librdkafka, which may be functions.

    >>> Kafka("kafka-1:9092,kafka-2:9092").brokers
    'kafka-1:9092,kafka-2:9092'
    """

    brokers: str | None = None
    _: dataclasses.KW_ONLY
    tls: bool | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    username: str | None = None
    password_file: str | None = None
    sasl_mechanism: str | None = None
    token_url: str | None = None
    token_scope: str | None = None
    token_file: str | None = None
    group: str | None = None
    settings_file: str | None = None
    java_settings_file: str | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False, hash=False)

    def __post_init__(self) -> None:
        given: dict[str, Any] = {
            name: (os.environ.get(_PREFIX + name.upper()) or None) if value is None else value
            for name, value in vars(self).items()
        }
        if (tls := str(given["tls"]).lower()) not in ("none", "0", "false", "1", "true"):
            raise StreamError(f"{_PREFIX}TLS must be true or false, got {given['tls']!r}")
        usual = "OAUTHBEARER" if given["token_url"] or given["token_file"] else "PLAIN"
        mechanism = given["sasl_mechanism"] = (given["sasl_mechanism"] or usual).upper()
        given["tls"] = tls in ("1", "true") or bool(given["tls_ca"] or given["tls_cert"])
        given["tls"] |= mechanism == logins.MSK_IAM
        given["brokers"] = given["brokers"] or "127.0.0.1:9092"
        given["group"] = given["group"] or "monolith"
        vars(self).update(given)
        if mechanism not in logins.MECHANISMS:
            known = ", ".join(logins.MECHANISMS)
            raise StreamError(f"the SASL mechanism is one of {known}, got {mechanism!r}")
        if bool(self.tls_cert) != bool(self.tls_key):
            raise StreamError("Kafka's tls_cert and tls_key go together")

    def client_settings(self, tuning: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """For confluent-kafka. The user's own settings go over `tuning`."""
        login = self.login()
        settings = {**_DEFAULTS, **(tuning or {}), **self._common(login)}
        pems = {"ca": self.tls_ca, "certificate": self.tls_cert, "key": self.tls_key}
        settings |= {f"ssl.{key}.pem": read_text(file) for key, file in pems.items() if file}
        settings |= login.client_settings() if login else {}
        return settings | _passed_through(self.settings_file, self.settings)

    def java_settings(self) -> dict[str, str]:
        """For Flink's connector. The files' contents go along, but for a token's."""
        settings = self._common(login := self.login())
        if self.tls_ca:
            settings["ssl.truststore.type"] = "PEM"
            settings["ssl.truststore.certificates"] = read_text(self.tls_ca)
        if self.tls_cert and self.tls_key:
            settings["ssl.keystore.type"] = "PEM"
            settings["ssl.keystore.certificate.chain"] = read_text(self.tls_cert)
            settings["ssl.keystore.key"] = read_text(self.tls_key)
        settings |= login.java_settings() if login else {}
        return settings | _passed_through(self.java_settings_file, {})

    def login(self) -> logins.Login | None:
        if self.sasl_mechanism == logins.MSK_IAM:
            return logins.MskIam()
        if self.sasl_mechanism != logins.OAUTH:
            return self._password_login()
        if self.token_file:
            return logins.TokenFile(self.token_file)
        if self.token_url and self.username:
            return logins.TokenUrl(self.token_url, self.username, self._password, self.token_scope)
        if self.token_url:
            raise StreamError(f"{_PREFIX}TOKEN_URL needs the client's id as {_PREFIX}USERNAME")
        if not (self.settings or self.settings_file):
            raise StreamError(f"OAUTHBEARER needs {_PREFIX}TOKEN_URL or {_PREFIX}TOKEN_FILE")
        return logins.OAuthBearer()

    def _password_login(self) -> logins.Password | None:
        if self.username:
            return logins.Password(str(self.sasl_mechanism), self.username, self._password)
        if self.password_file or os.environ.get(f"{_PREFIX}PASSWORD"):
            warnings.warn(f"with no {_PREFIX}USERNAME, Kafka's password is not used", stacklevel=1)
        return None

    def _common(self, login: logins.Login | None) -> dict[str, str]:
        protocol = ("SASL_" if login else "") + ("SSL" if self.tls else "PLAINTEXT")
        return {"bootstrap.servers": str(self.brokers), "security.protocol": protocol}

    @property
    def _password(self) -> str:
        if self.password_file:
            return read_text(self.password_file).rstrip("\r\n")
        if not (password := os.environ.get(f"{_PREFIX}PASSWORD")):
            raise StreamError(f"a username needs {_PREFIX}PASSWORD or {_PREFIX}PASSWORD_FILE")
        return password


def _passed_through(file: str | None, more: Mapping[str, Any]) -> dict[str, Any]:
    settings = {**(read_settings(file) if file else {}), **more}
    if taken := settings.keys() & _OURS:
        advice = f"; set {_PREFIX}GROUP" if taken & {"group.id", "transactional.id"} else ""
        raise StreamError(f"Monolith must choose Kafka's {', '.join(sorted(taken))}{advice}")
    return settings
