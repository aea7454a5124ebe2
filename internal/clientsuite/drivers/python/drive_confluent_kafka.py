import sys

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic

import driver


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
    producer = Producer({"bootstrap.servers": brokers, "compression.type": codec})
    for key, value in driver.records():
        producer.produce(topic, key=key, value=value, on_delivery=delivered)
        producer.poll(0)
    producer.flush()


def consume(brokers, topic, group):
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"})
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


driver.main(create, produce, consume)
