"""librdkafka's mock cluster on loopback: the real protocol, but not Apache Kafka.

It runs on threads of this process, and others can connect. It keeps only about 5 MiB of each partition.
"""

import ctypes
from ctypes import c_char_p, c_int, c_int16, c_int64, c_size_t, c_void_p

import confluent_kafka
from confluent_kafka import Consumer, Producer, TopicPartition

PRODUCE, FETCH, OFFSET_COMMIT, HEARTBEAT = 0, 1, 8, 12

# The Python package does not wrap the mock's controls, but its extension links to them.
_C = ctypes.CDLL(confluent_kafka.cimpl.__file__)
for _name in ("conf_new", "new", "mock_cluster_new"):
    getattr(_C, f"rd_kafka_{_name}").restype = c_void_p
_C.rd_kafka_mock_cluster_bootstraps.restype = c_char_p


class Kafka:
    def __init__(self, brokers=3):
        self._size = brokers

    def __enter__(self):
        settings = c_void_p(_C.rd_kafka_conf_new())
        _C.rd_kafka_conf_set(settings, b"log_level", b"0", None, c_size_t(0))
        self._client = c_void_p(_C.rd_kafka_new(0, settings, None, c_size_t(0)))
        self._cluster = c_void_p(_C.rd_kafka_mock_cluster_new(self._client, self._size))
        self.servers = _C.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.control("group_initial_rebalance_delay_ms", 0)
        return self

    def __exit__(self, *_):
        _C.rd_kafka_mock_cluster_destroy(self._cluster)
        _C.rd_kafka_destroy(self._client)

    def control(self, name, *arguments):
        """Calls `rd_kafka_mock_NAME` of rdkafka_mock.h."""
        given = [each.encode() if isinstance(each, str) else each for each in arguments]
        getattr(_C, f"rd_kafka_mock_{name}")(self._cluster, *given)

    def create(self, topic, partitions=1):
        """Gives its URL."""
        self.control("topic_create", topic, partitions, self._size)
        return f"kafka://{self.servers}/{topic}"

    def down(self):
        """Drops every connection and takes no more, until `up`. The messages stay."""
        self.control("broker_set_down", -1)

    def up(self):
        self.control("broker_set_up", -1)

    def fail(self, request, *codes):
        """The next requests of that kind get these errors, in turn; 0 is none."""
        errors = (c_int * len(codes))(*codes)
        self.control("push_request_errors_array", c_int16(request), c_size_t(len(codes)), errors)

    def expire(self, topic, partition, before):
        """As retention does."""
        self.control("partition_delete_records", topic, partition, c_int64(before), None)

    def settings(self, **more):
        return {"bootstrap.servers": self.servers, "log_level": 0, "linger.ms": 0} | more

    def send(self, topic, bodies, partition=0):
        producer = Producer(self.settings())
        for body in bodies:
            producer.produce(topic, body, partition=partition)
        assert producer.flush(30) == 0

    def spans(self, topic):
        """The first offset and the end of each partition."""
        return self._ask(lambda consumer, each: consumer.get_watermark_offsets(each, 30), topic)

    def committed(self, topic, group):
        return self._ask(
            lambda consumer, each: max(consumer.committed([each], 30)[0].offset, 0), topic, group
        )

    def messages(self, topic):
        """By partition, then offset. It takes nothing away."""

        def read(consumer, partition):
            partition.offset, end = consumer.get_watermark_offsets(partition, 30)
            found, count = [], end - partition.offset
            consumer.assign([partition])
            while len(found) < count:
                more = consumer.consume(count - len(found), 30)
                assert more and not any(each.error() for each in more)
                found += more
            return found

        return [message for found in self._ask(read, topic) for message in found]

    def bodies(self, topic):
        return [message.value() for message in self.messages(topic)]

    def ids(self, topic):
        return [dict(message.headers())["message-id"].decode() for message in self.messages(topic)]

    def _ask(self, question, topic, group="tests"):
        settings = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        consumer = Consumer(self.settings(**settings))
        try:
            partitions = sorted(consumer.list_topics(topic, 30).topics[topic].partitions)
            return [question(consumer, TopicPartition(topic, number)) for number in partitions]
        finally:
            consumer.close()
