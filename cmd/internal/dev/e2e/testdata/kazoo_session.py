"""Uses a sandbox's store through kazoo, and prints what it sees."""

import sys
from queue import Queue

from kazoo.client import KazooClient
from kazoo.protocol.states import WatchedEvent


def connect(address: str) -> KazooClient:
    client = KazooClient(address)
    client.start()
    return client


def main(address: str) -> None:
    watcher, owner = connect(address), connect(address)
    print("brokers", *sorted(watcher.get_children("/brokers/ids")))
    path: str = owner.create("/queue/item-", b"first", ephemeral=True, sequence=True, makepath=True)
    print("created", path)

    transaction = owner.transaction()
    transaction.set_data(path, b"second")
    transaction.check(path, 7)
    print("failed transaction", *(type(result).__name__ for result in transaction.commit()))

    events: Queue[WatchedEvent] = Queue()
    print("data", watcher.get(path, watch=events.put)[0].decode())
    owner.stop()
    print("after its session", events.get().type)
    watcher.stop()


main(*sys.argv[1:])
