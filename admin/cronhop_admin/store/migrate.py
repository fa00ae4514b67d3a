"""Brings the schema up to date. Any number of processes may do so at once."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, inspect, text

from cronhop_admin.settings import Settings
from cronhop_admin.store.database import Database
from cronhop_schemas.errors import Conflict, Unavailable
from cronhop_schemas.loops import Trouble

MIGRATIONS = Path(__file__).with_name("migrations")
_OLDEST = {"MariaDB": (10, 11), "MySQL": (8, 0, 17)}


def revisions() -> list[str]:
    """Each migration's file name starts with its revision, so a current schema needs no import of Alembic."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def migrate_when_reachable(database: Database) -> None:
    """For a process that stays. A child does the work, and takes Alembic's memory away with it."""
    trouble = Trouble("database")
    while True:
        try:
            if not is_current(database):
                database.close()  # a connection must not cross a fork
                with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
                    child.submit(_migrate_url, database.url).result()
        except Unavailable as error:
            time.sleep(trouble.note(error))
        else:
            return trouble.clear()


def _migrate_url(url: URL) -> None:
    migrate(Database(url, Settings()))


def is_current(database: Database) -> bool:
    """Raises `Conflict` if the server is too old, or the schema too new."""
    with database.connect() as connection:
        _check_server(connection, database.name)
        return _revision(connection, database.name) == revisions()[-1]


def migrate(database: Database) -> None:
    if not is_current(database):
        with database.connect() as connection, _exclusively(connection):
            _revision(connection, database.name)
            _upgrade(connection)


def _check_server(connection: Connection, name: str) -> None:
    if connection.dialect.name == "mysql":
        server = "MariaDB" if getattr(connection.dialect, "is_mariadb", False) else "MySQL"
        if (connection.dialect.server_version_info or ()) < _OLDEST[server]:
            raise Conflict(f"{name} is too old; cronhop needs {server} {'.'.join(map(str, _OLDEST[server]))} or later")


def _revision(connection: Connection, name: str) -> str | None:
    versioned = inspect(connection).has_table("cronhop_version")
    revision: str | None = connection.scalar(text("SELECT version_num FROM cronhop_version")) if versioned else None
    if revision is not None and revision not in revisions():
        raise Conflict(
            f"{name} has schema {revision}, which is newer than this cronhop's {revisions()[-1]}; upgrade cronhop"
        )
    return revision


@contextmanager
def _exclusively(connection: Connection) -> Iterator[None]:
    """SQLite's transaction is already exclusive. MySQL commits at every schema change, so it needs a named lock."""
    if connection.dialect.name == "sqlite":
        yield
        connection.commit()
        return
    name = "LEFT(CONCAT('cronhop ', DATABASE()), 64)"
    connection.commit()
    while not connection.scalar(text(f"SELECT GET_LOCK({name}, 5)")):
        connection.commit()
    try:
        yield
        connection.commit()
    finally:
        connection.invalidate()  # ending the session releases the lock, whatever state it is in


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
