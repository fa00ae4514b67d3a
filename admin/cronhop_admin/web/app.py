"""Puts the Flask application together."""

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from cronhop_admin.services import health, tokens
from cronhop_admin.web import api, rest  # noqa: F401 (importing `api` adds its routes)
from cronhop_admin.web.backend import Backend, backend, read
from cronhop_schemas import errors, limits

_STATUSES = {errors.Invalid: (422, "invalid"), errors.NotFound: (404, "not_found"), errors.Conflict: (409, "conflict")}


def create_app(parts: Backend) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["cronhop"] = parts
    app.config["MAX_CONTENT_LENGTH"] = limits.JOB_FILE_BYTES
    app.before_request(_require_token)
    app.register_blueprint(rest.blueprint)
    app.add_url_rule("/healthz", view_func=_healthz)
    app.register_error_handler(errors.CronhopError, _explain)
    app.register_error_handler(HTTPException, _explain_http)
    return app


def _require_token() -> Response | None:
    if not request.path.startswith("/api/v1"):
        return None
    given = request.authorization
    if given and given.type == "bearer" and read(tokens.is_valid, given.token or ""):
        return None
    response = rest.error_response(401, "unauthorized", "send a valid API token as `Authorization: Bearer TOKEN`")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _healthz() -> Response:
    problem = read(health.scheduler_problem, backend().admin_id)
    return rest.json_response({"status": "failing" if problem else "ok", "problem": problem}, 503 if problem else 200)


def _explain(error: errors.CronhopError) -> Response:
    status, code = _STATUSES.get(type(error), (503, "unavailable"))
    return rest.error_response(status, code, str(error), getattr(error, "problems", None))


def _explain_http(error: HTTPException) -> Response:
    response = rest.error_response(error.code or 500, error.name.lower().replace(" ", "_"), error.description or "")
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response
