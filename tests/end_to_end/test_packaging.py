"""Installed outside the checkout, cronhop runs the main job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(source, folder):
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", source)  # the wheel is built from the sdist
    return next(folder.glob("dist/*.whl"))


def git_url(source, _folder):
    run("git", "init", "-q", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=tests", "-c", "user.email=tests@localhost", "commit", "-qm", "all", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.timeout(400)
@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_without_extras_runs_the_main_job(cluster, tmp_path_factory, package):
    folder = tmp_path_factory.mktemp("install")
    source, python = folder / "source", folder / "env/bin/python"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__"))
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", package(source, folder))
    shutil.rmtree(source)

    cluster.program = str(python.with_name("cronhop"))
    cluster.start_admin()
    cluster.start_executor(wait=False)
    cluster.cli(
        "apply", cluster.job_file([{"name": "job", "handler": "echo", "cron": "* * * * * ?", "params": "installed"}])
    )
    eventually(lambda: "installed" in cluster.cli("runs", "list").stdout, what=cluster.logs)
