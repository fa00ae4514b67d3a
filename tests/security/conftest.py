from types import SimpleNamespace

import pytest
import trustme

from tests.support.servers import PrivateRabbitMQ
from tests.support.waiting import free_port


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A private CA, a server certificate for the name localhost alone, a client's, and a CA that signed neither."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA(key_type=trustme.KeyType.RSA)
    files = {"ca": authority.cert_pem, "other_ca": trustme.CA().cert_pem}
    for name, identity in (("server", "localhost"), ("client", "client.test")):
        issued = authority.issue_cert(identity, key_type=trustme.KeyType.RSA)
        files |= {name: issued.cert_chain_pems[0], f"{name}_key": issued.private_key_pem}
    for name, blob in files.items():
        blob.write_to_path(folder / f"{name}.pem")
    return SimpleNamespace(**{name: folder / f"{name}.pem" for name in files})


@pytest.fixture(scope="session")
def own_broker(certificates):
    """One whose users and listeners a test may set. It also takes TLS, from clients that have a certificate."""
    tls_port = free_port()
    options = {"cacertfile": certificates.ca, "certfile": certificates.server, "keyfile": certificates.server_key}
    options |= {"verify": "verify_peer", "fail_if_no_peer_cert": "true"}
    config = [
        f"listeners.ssl.1 = 127.0.0.1:{tls_port}",
        *(f"ssl_options.{key} = {value}" for key, value in options.items()),
    ]
    with PrivateRabbitMQ(config) as broker:
        broker.tls_port = tls_port
        yield broker
