"""Each role logs in, and works with only the rights that the docs list."""

import itertools
import subprocess
import sys
import time

import pytest

import monolith
from deploy.local.commands import Command, job_of
from monolith.online.kafka_intake import KafkaIntake
from monolith_base.files import Location
from monolith_serving.ranker.kafka_log import LogSettings
from monolith_serving.roles.rankers import LocalRanker, RankerSettings
from monolith_streaming import EventLogger, Kafka, StreamError
from monolith_streaming.topic import Topic
from tests.monolith.training.models import new_trainer
from tests.serving.calls import curl
from tests.serving.waiting import eventually, meanwhile
from tests.streaming.company_kafka import LOGINS, SECRET, CompanyKafka
from tests.streaming.events import consume, produce
from tests.streaming.joined import joined_examples
from tests.streaming.test_dump import dump

pytestmark = pytest.mark.xdist_group("company")


@pytest.fixture(scope="module")
def running(streaming_tools, tmp_path_factory):
    with CompanyKafka(tmp_path_factory.mktemp("company")) as broker:
        yield broker


@pytest.fixture
def company(running, monkeypatch):
    """Outside `logged_in`, clients are the administrator's."""
    monkeypatch.setenv("MONOLITH_KAFKA_BROKERS", running.kafka.brokers)
    return running


def files_with_secrets(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    secrets = SECRET.encode(), b"eyJhbGciOi"  # How a JWT begins.
    return [file.name for file in files if any(map(file.read_bytes().__contains__, secrets))]


@pytest.mark.parametrize("login", LOGINS)
def test_an_application_logs_and_the_dump_reads(company, login, tmp_path):
    produce("examples", joined_examples()[:1])
    with company.logged_in("application", login), EventLogger() as logger:
        logger.log_action(login, 1, "click")
    assert login.encode() in consume("actions")[-1]
    with company.logged_in("trainer", login):
        written = dump("examples", tmp_path)[1]
    assert written == len(consume("examples"))


def test_a_trainer_and_a_ranker_work_and_keep_no_secret(company, tmp_path, caplog):
    produce("examples", joined_examples()[:300])
    with company.logged_in("trainer", "token URL"):
        trainer = new_trainer(directory=tmp_path, name="shop", xla=False)
        trained = trainer.fit(stream=monolith.Stream(follow=False)).examples
    assert trained == len(consume("examples"))
    with company.logged_in("ranker"):
        log = LogSettings(Kafka(), "features", "item")
        settings = RankerSettings(log=log, intake=KafkaIntake(log))
        with LocalRanker([Location(tmp_path)], settings) as role:
            (ranked,) = monolith.RankerClient(role.rest.url, "shop").rank(
                {"user": 1}, [{"item": 2}]
            )
            action = {"request_id": ranked.request_id, "item_id": 2, "kind": "click"}
            for body in ({"rows": [{"user": 1, "item": 2, "click": 1}]}, {"actions": [action]}):
                assert curl(f"{role.rest.url}/v1/models/shop:events", body)[0] == 200
            time.sleep(2)  # In which it would warn that it may not read the actions.
    assert ranked.request_id.encode() in consume("features")[-1]
    assert [record.message for record in caplog.records if "served fig" in record.message] == []
    assert (files_with_secrets(tmp_path), SECRET in caplog.text) == ([], False)


def test_a_group_without_its_right_is_named_and_another_can_be_set(company):
    produce("examples", joined_examples()[:1])
    company.grant("analyst", "topic", "examples", "Read")
    company.grant("analyst", "group", "analysts.*", "Describe")
    with company.logged_in("analyst"), pytest.raises(StreamError, match="group 'monolith'"):
        consume("examples")
    with company.logged_in("analyst", group="analysts.shop"):
        assert consume("examples")


def test_a_logger_goes_on_after_a_fatal_error(company):
    company.grant("newcomer", "topic", "actions", "Describe")
    with company.logged_in("newcomer"):
        logger = EventLogger(features=None)  # To have no right to write is fatal to its producer.
    numbers = itertools.count()
    with logger, meanwhile(lambda: logger.log_action("newcomer", next(numbers), "click"), 1):
        eventually(lambda: logger.dropped)
        company.grant("newcomer", "topic", "actions", "Write")
        eventually(lambda: b"newcomer" in b"".join(consume("actions")))
    arrived = sum(b"newcomer" in record for record in consume("actions"))
    assert arrived + logger.dropped == next(numbers)


FORKING = """
import os, sys
from monolith_streaming import EventLogger

logger = EventLogger()
logger.log_action("fork: before", 1, "click")
for name in ("fork: child", None):
    if not os.fork():
        if name:
            logger.log_action(name, 1, "click")
            logger.close()
        sys.exit(logger.dropped)
    assert os.wait()[1] == 0
logger.log_action("fork: after", 1, "click")
logger.close()
"""


def test_a_logger_works_after_a_fork_and_sends_each_record_once(company):
    with company.logged_in("application"):
        subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=60)
    sent = b"".join(consume("actions"))
    assert [sent.count(b"fork: " + name) for name in (b"before", b"child", b"after")] == [1, 1, 1]


FAILING_CALLBACK = """
import os, sys, time
from monolith_streaming import EventLogger, Kafka

tokens = {os.getpid(): (sys.argv[1], time.time() + 600)}
logger = EventLogger(Kafka(settings={"oauth_cb": lambda _: tokens[os.getpid()]}))
if not os.fork():
    logger.log_action("no token", 1, "click")
    sys.exit(10 + logger.dropped)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_an_error_of_the_users_token_callback_drops_the_record_and_raises_nothing(company):
    with company.logged_in("trainer", "token file", token_file="", sasl_mechanism="OAUTHBEARER"):
        command = [sys.executable, "-c", FAILING_CALLBACK, company.issuer.token("application")]
        assert subprocess.run(command, check=False, timeout=60).returncode == 11


def test_any_setting_of_the_client_is_passed_through(company, tmp_path):
    (file := tmp_path / "kafka.properties").write_text("# Small.\r\nmessage.max.bytes = 1000\r\n")
    with company.logged_in("application", settings_file=str(file)), EventLogger() as logger:
        logger.log_features("r", 1, {"text": "x" * 2000})
    assert logger.dropped == 1
    with company.logged_in("trainer", "token file", token_file="", sasl_mechanism="OAUTHBEARER"):
        token = company.issuer.token("trainer"), time.time() + 600
        with Topic(Kafka(settings={"oauth_cb": lambda _: token}), "examples") as topic:
            assert topic.partitions() == [0]


def transactional_ids():
    """Those that the broker remembers."""
    with Topic(Kafka(), "__transaction_state") as topic:
        last = {each.key(): each.value() for each in topic.read(topic.beginnings(), topic.ends())}
    return [key for key, value in last.items() if value]


def forget_transactions(company):
    """As 7 days would."""
    usual = company.settings
    soon = (
        "transactional.id.expiration",
        "transaction.remove.expired.transaction.cleanup.interval",
    )
    for settings in (usual | {f"{key}.ms": 500 for key in soon}, usual):
        company.stop()
        company.settings = settings
        company.start()
        eventually(lambda: not transactional_ids())


def test_the_joiner_logs_in_each_way_and_goes_on_after_kafka_forgot_it(company, tmp_path):
    def joiner(login, *flags, **keys):
        with company.logged_in("joiner", login, **keys):
            flags = f"--state={tmp_path}", "--checkpoint-every=2s", *flags
            return Command(tmp_path / login, "monolith_streaming", "join", *flags)

    def letters():
        return sum(b"neither a JSON" in letter for letter in consume("dead-letters"))

    def stop_after_a_commit(command):
        """So that its last checkpoint has records, whatever the timing."""
        job_of(command)
        with meanwhile(lambda: (produce("features", [b"\xff"]), time.sleep(0.1)), 1):
            for _ in range(2):
                before = letters()
                command.wait_for(lambda before=before: letters() > before)
            assert command.stop() == 0

    with joiner("token URL") as first:
        stop_after_a_commit(first)
    forget_transactions(company)
    with joiner("SCRAM-SHA-512") as stuck:
        assert stuck.process.wait(200) == 2
    assert "raise --epoch" in stuck.errors.read_text()

    (file := tmp_path / "java.properties").write_text("client.id=passed-through\n")
    with joiner("token file", "--epoch=1", java_settings_file=str(file)) as third:
        stop_after_a_commit(third)
    assert any("passed-through" in log.read_text() for log in tmp_path.glob("logs/*.log"))

    for topic in ("examples", "dead-letters"):
        company.grant("joiner", "topic", topic, "Read")
    with joiner("AWS_MSK_IAM", "--epoch=1", "--reuse-transaction-ids") as last:
        job, known = job_of(last), set(transactional_ids())
        with meanwhile(lambda: (produce("features", [b"\xff"]), time.sleep(0.1)), 1):
            last.wait_for(lambda: job.checkpoints() > 7)
        assert len(set(transactional_ids()) - known) <= 3
        last.wait_for(lambda: letters() >= consume("features").count(b"\xff"))
    assert letters() == consume("features").count(b"\xff")
    assert files_with_secrets(tmp_path) == []
