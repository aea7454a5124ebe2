"""Produces a record with confluent-kafka, and reads it in a consumer group."""

import os

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

TOPIC = "example-python"
cluster = {"bootstrap.servers": os.environ.get("HIGHWATER_BROKERS", "127.0.0.1:9092")}

admin = AdminClient(cluster)
if TOPIC not in admin.list_topics(timeout=30).topics:
    admin.create_topics([NewTopic(TOPIC, num_partitions=1, replication_factor=-1)])[TOPIC].result()


def check(error, _message):
    if error:
        raise KafkaException(error)


producer = Producer({**cluster, "enable.idempotence": True})  # acks=all by default
producer.produce(TOPIC, key="1001", value="Mouse,23.05", on_delivery=check)
producer.flush()

consumer = Consumer({**cluster, "group.id": "example-python", "auto.offset.reset": "earliest"})
consumer.subscribe([TOPIC])
message = consumer.poll()
check(message.error(), message)
print(f"offset {message.offset()}: {message.key().decode()} {message.value().decode()}")
consumer.close()  # commits
