"""An executor inside a web application, under the servers that people use."""

import sys

import pytest

from tests.support.cluster import Cluster, http
from tests.support.databases import fresh_mysql_database
from tests.support.waiting import eventually, free_port

FLASK = """
from flask import Flask
from handlers import executor

app = Flask(__name__)
app.add_url_rule("/", view_func=lambda: "up")
executor.start()
"""
DJANGO = """
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from handlers import executor

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
urlpatterns = [path("", lambda request: HttpResponse("up"))]
app = get_wsgi_application()
executor.start()
"""
FASTAPI = """
from contextlib import asynccontextmanager
from fastapi import FastAPI
from handlers import executor

@asynccontextmanager
async def lifespan(app):
    with executor:
        yield

app = FastAPI(lifespan=lifespan)
app.get("/")(lambda: "up")
"""
START_IN_WORKERS = """
control_socket_disable = True

def post_worker_init(worker):
    from handlers import executor
    executor.start()
"""
GUNICORN = "gunicorn --workers 2 --bind 127.0.0.1:{port} --config server.py"


@pytest.fixture(scope="module")
def admin_only(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    with fresh_mysql_database(servers.mysql_url) as url, Cluster(folder, url, servers.broker_url) as made:
        made.start_admin()
        made.apply({"name": "job", "handler": "echo_async", "route": "broadcast"})
        yield made


@pytest.mark.parametrize(
    ("source", "server", "executors"),
    [
        pytest.param(FLASK, GUNICORN, 2, id="flask-gunicorn"),
        pytest.param(FLASK, f"{GUNICORN} --preload", 3, id="flask-gunicorn-preload"),
        pytest.param(DJANGO, f"{GUNICORN} --preload", 3, id="django-gunicorn-preload"),
        pytest.param(FASTAPI, "uvicorn --workers 2 --port {port}", 2, id="fastapi-uvicorn"),
    ],
)
def test_each_process_of_a_host_is_an_executor_of_its_own(admin_only, source, server, executors):
    cluster, port = admin_only, free_port()
    cluster.write("site_app.py", source), cluster.write("server.py", START_IN_WORKERS)
    host = cluster.spawn(sys.executable, "-B", "-m", *server.format(port=port).split(), "site_app:app")

    def online():
        return cluster.api("GET", "/executors")["items"]

    eventually(lambda: len(online()) == executors, what=cluster.logs)
    assert b"up" in http("GET", f"http://127.0.0.1:{port}/").data
    before = len(cluster.starts())
    cluster.trigger("job")
    eventually(lambda: len(cluster.starts()) == before + executors)
    assert {each["pid"] for each in online()} <= {start["pid"] for start in cluster.starts()}
    assert len({each["pid"] for each in online()}) == executors

    host.terminate()
    eventually(lambda: not online(), what=cluster.logs)
    assert {run["state"] for run in cluster.runs()} == {"succeeded"}
    assert "Traceback" not in host.log


def test_a_forked_child_does_not_keep_a_dead_executor_alive(admin_only):
    cluster = admin_only
    script = """
        import os, signal
        from handlers import executor

        executor.start()
        executor.wait_until_online()
        if os.fork() == 0:
            executor.stop()
            print(f"the child's identity is {executor.id}", flush=True)
        signal.pause()
    """
    parent = cluster.spawn(sys.executable, cluster.write("forker.py", script))
    parent.wait_for_log("the child's identity is None")
    (registered,) = cluster.api("GET", "/executors")["items"]
    parent.popen.kill()
    parent.popen.wait()
    successor = cluster.start_executor()  # it can adopt the spool only if the child let go of the lock
    eventually(lambda: [each["id"] for each in cluster.api("GET", "/executors")["items"]] == [successor.id])
    assert registered["pid"] == parent.pid
    successor.terminate()
