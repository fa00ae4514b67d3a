"""Empty databases on the shared server."""

import secrets
from contextlib import contextmanager

from sqlalchemy import NullPool, create_engine, text

from cronhop_admin.store.engines import parse_url


@contextmanager
def fresh_mysql_database(server_url):
    """Yield the URL of a new database. Its own character set is a poor one, which cronhop must not inherit."""
    server, name = parse_url(server_url), f"cronhop_test_{secrets.token_hex(4)}"
    engine = create_engine(server, poolclass=NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name} CHARACTER SET latin1"))
    try:
        yield server.set(database=name).render_as_string(hide_password=False)
    finally:
        with engine.connect() as connection:
            connection.execute(text(f"DROP DATABASE {name}"))
