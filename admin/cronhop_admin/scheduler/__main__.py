"""The scheduler's own process, so that serving pages delays no fire. It ends when `cronhop admin` closes its input."""

import gc
import signal
import sys

from cronhop_admin.process import StopSignal, set_up_logging
from cronhop_admin.scheduler.engine import Engine
from cronhop_admin.settings import Settings
from cronhop_admin.store.database import Database
from cronhop_admin.store.engines import url_from_environment
from cronhop_schemas.broker import Broker


def main(admin_id: str) -> None:
    set_up_logging()
    stop = StopSignal()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops things in order
    engine = Engine(admin_id, Database(url_from_environment(), Settings.from_environment()), Broker.from_environment())
    # A batch makes thousands of short-lived objects. By default each would set off a search of the libraries' too.
    gc.freeze()
    gc.set_threshold(20_000)
    engine.start()
    stop.wait(sys.stdin.fileno())
    engine.stop()


if __name__ == "__main__":
    main(sys.argv[1])
