"""How an API view is called: typed input, JSON output, one error shape, and an OpenAPI entry from its types."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, get_type_hints

import msgspec
from flask import Blueprint, Response, request
from spectree import Response as Responses
from spectree import SpecTree
from spectree.model_adapter import get_msgspec_model_adapter

from cronhop_schemas import errors
from cronhop_schemas.reading import read

V = TypeVar("V", bound=Callable[..., object])

blueprint = Blueprint("api", __name__, url_prefix="/api/v1")
spec = SpecTree("flask", model_adapter=get_msgspec_model_adapter(), annotations=False, title="cronhop", version="1")


class FieldProblem(msgspec.Struct):
    path: list[str | int]
    message: str


class Error(msgspec.Struct):
    code: str
    message: str
    problems: list[FieldProblem]


class ErrorBody(msgspec.Struct):
    error: Error


def endpoint(method: str, rule: str, status: int = 200) -> Callable[[V], V]:
    """The view's `query` and `body` parameters are read from the request, as the types that they are annotated with."""

    def register(view: V) -> V:
        hints = get_type_hints(view)
        query, body = hints.get("query"), hints.get("body")

        @wraps(view)
        def respond(**arguments: Any) -> Response:
            if query:
                arguments["query"] = read(query, request.args.to_dict())
            if body:
                arguments["body"] = read(body, _request_json())
            return json_response(view(**arguments), status)

        responses = Responses(**{f"HTTP_{status}": hints["return"]})
        described = spec.validate(query=query, json=body, resp=responses, skip_validation=True)(respond)
        blueprint.add_url_rule(rule, view_func=described, methods=[method])
        return view

    return register


def _request_json() -> object:
    try:
        return msgspec.json.decode(request.get_data() or b"{}")
    except RecursionError:
        raise errors.Invalid("the request body is nested too deeply") from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise errors.Invalid(f"the request body is not valid JSON: {error}") from None


def json_response(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def error_response(status: int, code: str, message: str, problems: list[errors.Problem] | None = None) -> Response:
    fields = [FieldProblem(list(problem.path), problem.message) for problem in problems or ()]
    return json_response(ErrorBody(Error(code, message, fields)), status)
