import json
import time

import pytest
import tensorflow as tf
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

import monolith
from monolith.data.dumps import read_record
from monolith_base.files import Location
from monolith_streaming import Kafka, StreamError
from monolith_streaming.dump import Dumper
from tests.monolith.training.models import new_trainer, state_of
from tests.serving.waiting import eventually
from tests.streaming.events import produce
from tests.streaming.joined import joined_examples

HOUR = 3_600_000


def dump(topic, folder, skip_lost=False):
    with Dumper(Kafka(), topic, str(folder), HOUR, skip_lost) as dumper:
        dumper.run(follow=False)
    return dumper.folder.files, dumper.folder.examples


def dumped(folder):
    files = list(map(str, monolith.Data(folder).files()))
    return list(tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator())


def age_out(topic, before):
    admin = AdminClient(Kafka().client_settings())
    for deletion in admin.delete_records([TopicPartition(topic, 0, before)]).values():
        deletion.result()


def test_each_committed_record_lands_once_in_the_hour_that_it_was_written(new_topic, tmp_path):
    topic, hour = new_topic(2), int(time.time() * 1000) // HOUR * HOUR
    records = [b"%d" % number for number in range(40)]
    produce(topic, records[:10], (0, 1), timestamp=hour - 3 * HOUR)
    produce(topic, records[10:20], (0, 1), timestamp=hour - 2 * HOUR - 1)
    produce(topic, records[20:30], (1,), timestamp=hour - 2 * HOUR)
    producer = Producer(Kafka().client_settings() | {"transactional.id": topic})
    producer.init_transactions()
    for batch, end in (
        ([b"no"], producer.abort_transaction),
        (records[30:], producer.commit_transaction),
    ):
        producer.begin_transaction()
        for record in batch:
            producer.produce(topic, record, partition=0, timestamp=hour)
        producer.flush()
        end()
    while len(dumped(tmp_path) if dump(topic, tmp_path) else ()) < 40:  # Markers follow a commit.
        time.sleep(0.1)
    assert dump(topic, tmp_path) == (0, 0)
    assert sorted(dumped(tmp_path)) == sorted(records)
    found = list(map(read_record, files := monolith.Data(tmp_path).files()))
    assert [(r.time_ms, r.examples) for r in found] == [
        (hour - 3 * HOUR, 20),
        (hour - 2 * HOUR, 10),
        (hour, 10),
    ]
    assert [r.start for r in found] == [{0: 0, 1: 0}, *(r.end for r in found[:-1])]

    files[-1].remove()  # As if the run had died between a record and its file.
    assert dump(topic, tmp_path) == (1, 10)
    assert sorted(dumped(tmp_path)) == sorted(records)


def test_a_late_time_in_an_aborted_transaction_does_not_stall_it(new_topic, tmp_path):
    producer = Producer(Kafka().client_settings() | {"transactional.id": (topic := new_topic())})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, b"no")
    producer.flush()
    producer.abort_transaction()
    produce(topic, [b"a", b"b"], timestamp=int(time.time() * 1000) - 2 * HOUR)
    assert eventually(lambda: dump(topic, tmp_path)[1]) == 2


def test_it_says_so_when_records_have_aged_out(new_topic, tmp_path):
    produce(topic := new_topic(), [b"a"])
    dump(topic, tmp_path)
    produce(topic, [b"b", b"c", b"d"])
    age_out(topic, 3)
    with pytest.raises(StreamError, match=r"offsets 1 to 2 have aged out.*--skip-lost"):
        dump(topic, tmp_path)
    dump(topic, tmp_path, skip_lost=True)
    assert dumped(tmp_path) == [b"a", b"d"]
    with pytest.raises(StreamError, match="is a dump of"):
        dump(new_topic(), tmp_path)


@pytest.mark.parametrize("store", ["hdfs", "s3"])
def test_dumps_and_snapshots_live_in_a_remote_store(new_topic, request, store):
    url, topic, examples = request.getfixturevalue(store), new_topic(), joined_examples()
    keys = {"directory": f"{url}/run", "batch_size": 100, "keep_snapshots": 1}
    for part in (examples[:500], examples[500:800]):
        produce(topic, part)
        assert dump(topic, f"{url}/dumps")[1] == len(part)
        trainer = new_trainer(**keys)
        assert trainer.fit(f"{url}/dumps").examples == len(part)
    assert state_of(new_trainer(**keys)) == state_of(trainer)
    assert [child.name for child in Location(f"{url}/run/snapshots").children()] == ["00000002"]

    large, content = Location(f"{url}/large"), bytes(range(251)) * 80_000
    with large.create() as file:
        file.write(content[:12_000_000])
        assert not large.is_file()
        file.write(content[12_000_000:])
    with large.open() as file:
        assert file.read() == content
    with (small := Location(f"{url}/small.json")).create() as file:
        file.write(b"1")
    with small.create() as file:
        file.write(b"22")
    with small.open() as file:
        assert json.load(file) == 22
