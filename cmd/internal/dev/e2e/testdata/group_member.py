"""Prints what it reads with kafka-python as a member of a group, until SIGTERM."""

import signal
import sys
import threading

from kafka import KafkaConsumer


def main(servers: str, group: str, topic: str) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    consumer = KafkaConsumer(topic, bootstrap_servers=servers, group_id=group)
    while not stopping.is_set():
        for records in consumer.poll(timeout_ms=200).values():
            for record in records:
                print(record.value.decode())
    consumer.close()


main(*sys.argv[1:])
