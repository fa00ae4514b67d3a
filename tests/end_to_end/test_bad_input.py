"""Bad input gets one clear message, a non-zero exit or a 4xx, no traceback, and changes nothing."""

import pytest

from tests.support.cluster import http
from tests.support.waiting import free_port

SECRET = "hunter2secret"


def refused(cluster, *arguments, code=2, **env):
    done = cluster.cli(*arguments, check=False, **env)
    assert (done.returncode, done.stdout) == (code, ""), done.stderr
    assert "Traceback" not in done.stderr
    assert SECRET not in done.stderr
    return done.stderr


def test_a_bad_job_file_shows_every_problem_and_saves_nothing(running):
    file = running.write(
        "bad.yaml",
        """\
        app: never-made
        jobs:
          - name: fine
            handler: echo
          - name: typos
            handler: echo
            cron: "61 * * * *"
            timezone: Asia/Shangai
            retrys: 3
        """,
    )
    assert refused(running, "apply", file.name).splitlines() == [
        "error: bad.yaml:7: jobs[1].cron: '61 * * * *' is not a valid cron expression: the minute is 0-59, not '61'",
        "bad.yaml:8: jobs[1].timezone: 'Asia/Shangai' is not a time zone; did you mean 'Asia/Shanghai'?",
        "bad.yaml:9: jobs[1].retrys: unknown field; did you mean 'retries'?",
    ]
    file = running.write("bad.yaml", "app: never-made\njobs:\n  - name: a\n    handler: echo\n    children: [nobody]\n")
    assert "bad.yaml:5: jobs[0].children: there is no job never-made/nobody" in refused(running, "apply", file.name)
    assert [app["name"] for app in running.cli_json("apps", "list")] == [running.app]
    assert "missing.yaml: No such file" in refused(running, "apply", "missing.yaml")


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("CRONHOP_DATABASE_URL", "", "CRONHOP_DATABASE_URL is not set"),
        ("CRONHOP_DATABASE_URL", f"postgresql://me:{SECRET}@127.0.0.1/db", "expected a URL like mysql://"),
        ("CRONHOP_DATABASE_URL", f"mysql://me:p@{SECRET}@127.0.0.1/db", "written as %40"),
        ("CRONHOP_DATABASE_URL", f"mysql://me:{SECRET}/db", "expected a URL like mysql://"),
        ("CRONHOP_DATABASE_URL", "sqlite:////no/such/folder/x.db", "No such file"),
        ("CRONHOP_BROKER_URL", f"amqp://me:12/{SECRET}@127.0.0.1/", "percent-encoded"),
        ("CRONHOP_BROKER_URL", "redis://127.0.0.1", "expected a URL like amqp://"),
        ("CRONHOP_EVICT_AFTER", "90", "CRONHOP_EVICT_AFTER: '90' is not a duration"),
        ("CRONHOP_EVICT_AFTER", "40s", "at least twice CRONHOP_HEARTBEAT_INTERVAL"),
        ("CRONHOP_EVICT_AFTR", "90s", "did you mean 'CRONHOP_EVICT_AFTER'?"),
        ("CRONHOP_LOG_LEVEL", "loud", "expected one of debug"),
    ],
)
def test_a_bad_setting(running, setting, value, message):
    assert message in refused(running, "admin", "--listen", "127.0.0.1:0", **{setting: value})


def test_a_bad_address(running):
    assert "expected HOST:PORT" in refused(running, "admin", "--listen", "8080")
    assert "Address already in use" in refused(running, "admin", "--listen", running.env["CRONHOP_URL"][7:])


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("admin --listen 127.0.0.1:0", "CRONHOP_BROKER_URL"),
        ("admin --listen 127.0.0.1:0", "CRONHOP_DATABASE_URL"),
        ("executor handlers:executor", "CRONHOP_BROKER_URL"),
        ("token create x", "CRONHOP_DATABASE_URL"),
    ],
)
def test_wrong_credentials(running, command, setting):
    scheme, address = running.env[setting].partition("://")[0], running.env[setting].rpartition("@")[2]
    wrong = {setting: f"{scheme}://nobody:{SECRET}@{address}"}
    assert "refused access" in refused(running, *command.split(), code=5, **wrong)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ("", "absent:executor", "cannot import absent: ModuleNotFoundError"),
        ("", "tasks.py:executor", "expected MODULE:ATTR"),
        ("def broken(:", "tasks:executor", "SyntaxError"),
        ("1 / 0", "tasks:executor", "tasks.py, line 3"),
        ("", "tasks:excutor", "did you mean tasks:executor?"),
        ("", "tasks:Executor", "not an Executor"),
        ("executor.handler('a')(print)\nexecutor.handler('a')(repr)", "tasks:executor", "two handlers named 'a'"),
        ("executor.on_start(lambda: 1 / 0)", "tasks:executor", "did not start: ZeroDivisionError"),
    ],
)
def test_a_bad_module(running, source, target, message):
    running.write("tasks.py", f"from cronhop_executor import Executor\nexecutor = Executor('app')\n{source}\n")
    assert message in refused(
        running, "executor", target, code=1 if "on_start" in source else 2, PYTHONDONTWRITEBYTECODE="1"
    )


def test_a_client_that_is_pointed_wrong(running):
    running.apply({"name": "nightly", "handler": "echo"})
    assert "CRONHOP_TOKEN is not set" in refused(running, "jobs", "list", CRONHOP_TOKEN="")
    assert "does not accept the token" in refused(running, "jobs", "list", code=5, CRONHOP_TOKEN=SECRET)
    assert "expected a URL like http" in refused(running, "jobs", "list", CRONHOP_URL="127.0.0.1:8080")
    assert "cannot reach the admin" in refused(
        running, "jobs", "list", code=6, CRONHOP_URL=f"http://127.0.0.1:{free_port()}"
    )
    assert "write APP/NAME" in refused(running, "jobs", "pause", "nightly")
    assert f"did you mean '{running.app}/nightly'?" in refused(
        running, "jobs", "pause", f"{running.app}/nigthly", code=3
    )
    assert "there is no run 999999" in refused(running, "runs", "kill", 999999, code=3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{not json", "not valid JSON"),
        (b"\xff\xfe", "not valid JSON"),
        (b"[]", "expected fields"),
        (b'{"param": "x"}', "did you mean 'params'?"),
        (b'{"params": 7}', "expected text"),
        (b'{"params": "\\ud800"}', "not valid JSON"),
        (b'{"params": "' + b"x" * 70_000 + b'"}', "70,000 bytes is over the limit of 65,536"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_body_fires_nothing(running, body, message):
    running.apply({"name": "untouched", "handler": "echo"})
    url = f"{running.env['CRONHOP_URL']}/api/v1/jobs/{running.app}/untouched/trigger"
    response = http("POST", url, body=body, headers={"Authorization": f"Bearer {running.env['CRONHOP_TOKEN']}"})
    assert (response.status, message in response.json()["error"]["message"]) == (422, True), response.data
    assert running.runs("untouched") == []


@pytest.mark.parametrize(
    "query", [{"limit": "0"}, {"limit": "many"}, {"state": "faild"}, {"cursor": "x"}, {"sort": "id"}]
)
def test_a_bad_query(running, query):
    response = running.request("GET", "/runs", **query)
    assert (response.status, response.json()["error"]["problems"][0]["path"]) == (422, list(query))


def test_an_oversized_body_is_refused(running):
    response = running.request("POST", "/apps", {"name": "x" * 5_000_000})
    assert (response.status, response.json()["error"]["message"]) == (413, "the request body is over the limit of 4 MB")
