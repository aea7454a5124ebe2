import logging

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.admin import NewTopic

import driver

SECURITY = driver.security(
    "security_protocol", TLS_CA="ssl_cafile", TLS_CERT="ssl_certfile", TLS_KEY="ssl_keyfile",
    SASL_MECHANISM="sasl_mechanism", SASL_USER="sasl_plain_username", SASL_PASSWORD="sasl_plain_password")


def create(brokers, topic, partitions, replicas):
    admin = KafkaAdminClient(bootstrap_servers=brokers)
    admin.create_topics([NewTopic(topic, int(partitions), int(replicas))])
    admin.close()


def produce(brokers, topic, codec, acks):
    settings = {"acks": "all"} if acks == "all" else {}
    producer = KafkaProducer(bootstrap_servers=brokers, compression_type=None if codec == "none" else codec, **settings, **SECURITY)
    for key, value in driver.records():
        sent = producer.send(topic, key=key, value=value)
        sent.add_callback(lambda key, value, _metadata: driver.report(key, value), key, value)
        sent.add_errback(logging.error)
    producer.flush()
    producer.close()


def consume(brokers, topic, group):
    consumer = KafkaConsumer(topic, bootstrap_servers=brokers, group_id=group, auto_offset_reset="earliest", **SECURITY)
    while not driver.stopping.is_set():
        for messages in consumer.poll(timeout_ms=100).values():
            for message in messages:
                driver.report(message.key, message.value)
    consumer.close()


logging.basicConfig(level=logging.WARNING)
driver.main(create, produce, consume)
