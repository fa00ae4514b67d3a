import secrets

import kombu

from cronhop_schemas.broker import Broker, Letter, Publisher, Subscriber, subscriber
from cronhop_schemas.messages import Tick
from tests.support.waiting import eventually


def test_every_binding_that_is_deleted_comes_back(servers, monkeypatch):
    monkeypatch.setattr(subscriber, "_REPAIR_SECONDS", 0.2)
    broker, name, keys = Broker.parse(servers.broker_url), f"repaired-{secrets.token_hex(4)}", list("abcde")
    receiver, sender, letters = Subscriber(broker), Publisher(broker), [Letter(name, key, Tick(1)) for key in keys]
    receiver.declare_exchange(name)
    for key in keys:
        receiver.consume_shared(f"{name}.{key}", name, key)
    with kombu.Connection(servers.broker_url) as connection:
        for key in keys:
            connection.default_channel.queue_unbind(f"{name}.{key}", name, key)
        assert sender.publish(letters) == letters
        eventually(lambda: receiver.receive(0.01) is not None and not sender.publish(letters))
        receiver.close(), sender.close()
        for key in keys:
            connection.default_channel.queue_delete(f"{name}.{key}")
        connection.default_channel.exchange_delete(name)
