import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

import driver

SECURITY = driver.security(
    "security.protocol", TLS_CA="ssl.ca.location", TLS_CERT="ssl.certificate.location", TLS_KEY="ssl.key.location",
    SASL_MECHANISM="sasl.mechanism", SASL_USER="sasl.username", SASL_PASSWORD="sasl.password")


def create(brokers, topic, partitions, replicas):
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic(topic, int(partitions), int(replicas))])[topic].result()


def produce(brokers, topic, codec, _acks):
    def delivered(error, message):
        if error:
            print(error, file=sys.stderr)
        else:
            driver.report(message.key(), message.value())

    # The default is acks=all.
    producer = Producer({"bootstrap.servers": brokers, "compression.type": codec, **SECURITY})
    for key, value in driver.records():
        producer.produce(topic, key=key, value=value, on_delivery=delivered)
        producer.poll(0)
    producer.flush()


def consume(brokers, topic, group):
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest", **SECURITY})
    consumer.subscribe([topic])
    while not driver.stopping.is_set():
        message = consumer.poll(0.1)
        if message is None:
            continue
        if message.error():
            print(message.error(), file=sys.stderr)
        else:
            driver.report(message.key(), message.value())
    consumer.close()


def transactor(brokers, transactional_id):
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": transactional_id})
    producer.init_transactions()
    return producer


def transact(brokers, topic, transactional_id):
    producer, is_open = transactor(brokers, transactional_id), False
    for line in sys.stdin:
        if not is_open:
            producer.begin_transaction()
        key, is_open, value = line.rstrip("\n").partition(":")
        if is_open:
            producer.produce(topic, key=key, value=value)
            producer.flush()
        elif key == "commit":
            producer.commit_transaction()
        else:
            producer.abort_transaction()
        print(line, end="", flush=True)


def relay(brokers, source, target, group):
    producer = transactor(brokers, group + "-relay")
    # The default is read_committed.
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False})
    consumer.subscribe([source])
    while not driver.stopping.is_set():
        message = consumer.poll(0.1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        driver.report(message.key(), message.value())
        producer.begin_transaction()
        producer.produce(target, key=message.key(), value=message.value())
        offset = TopicPartition(source, message.partition(), message.offset() + 1)
        producer.send_offsets_to_transaction([offset], consumer.consumer_group_metadata())
        if message.value() == b"poison":
            producer.flush()
            producer.abort_transaction()
            break
        producer.commit_transaction()
    consumer.close()


driver.main(create, produce, consume, transact, relay)
