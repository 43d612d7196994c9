"""Creates a topic with kafka-python, writes the lines of stdin to it and prints what it reads back."""

import sys
from itertools import islice

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import NewTopic


def main(servers: str, topic: str) -> None:
    KafkaAdminClient(bootstrap_servers=servers).create_topics([NewTopic(topic, 1, 3)])
    values: list[bytes] = sys.stdin.buffer.read().split()
    producer = KafkaProducer(bootstrap_servers=servers)
    for value in values:
        producer.send(topic, value).get()
    consumer = KafkaConsumer(bootstrap_servers=servers)
    consumer.assign([TopicPartition(topic, 0)])
    consumer.seek_to_beginning()
    for record in islice(consumer, len(values)):
        print(record.value.decode())


main(*sys.argv[1:])
