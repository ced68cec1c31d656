"""Lists what users' programs can depend on, one `OWNER: ITEM` on each line.

python -m tests.support.public_surface > tests/data/public_surface.txt    # at a release
"""

import contextlib
import inspect
import tempfile
from pathlib import Path

import typer
from pydantic import BaseModel, SecretStr

import tunehub
from tests.support.processes import Cluster
from tunehub._cli import app
from tunehub._settings import ServerSettings
from tunehub_worker.settings import WorkerSettings

REQUIRED = " (required)"
_PRIVATE_TAGS = {"work", "dashboard"}


def _input(owner, item, required):
    yield f"{owner}: {item}"
    if required:
        yield f"{owner}: {item}{REQUIRED}"


def _arguments(owner, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        required = parameter.default is parameter.empty
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield from _input(f"{owner}()", parameter.name, required)
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.POSITIONAL_ONLY):
            yield f"{owner}(): {parameter.name} at position {position}"
    yield f"{owner}(): can be called"


def _members(owner, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("tunehub")]
    for name in {name for base in ours for name in vars(base)} - {"model_config"}:
        if name.startswith("_") and name not in ("__init__", "__enter__", "__exit__"):
            continue
        yield f"{owner}: {name}"
        if inspect.isfunction(member := getattr(cls, name, None)) and name != "__exit__":
            yield from _arguments(f"{owner}.{name}", member)
    if issubclass(cls, BaseModel):
        yield from (f"{owner}: {name}" for name in cls.model_fields)
    for name in tunehub.__all__:
        if inspect.isclass(base := getattr(tunehub, name)) and base in cls.__mro__[1:]:
            yield f"{owner}: subclass of {name}"


def _python():
    for name in tunehub.__all__:
        yield f"python tunehub: {name}"
        value = getattr(tunehub, name)
        yield from (_members if inspect.isclass(value) else _arguments)(f"python {name}", value)


def _command(owner, command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    for position, argument in enumerate(arguments):
        yield from _input(owner, f"argument {position}", argument.required)
    for option in command.params:
        if option not in arguments and not option.hidden:
            for flag in option.opts:
                yield from _input(owner, flag + " VALUE" * (not option.is_flag), option.required)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield f"{owner}: {name}"
        yield from _command(f"{owner} {name}", subcommand)


def _settings():
    for name, field in (ServerSettings.model_fields | WorkerSettings.model_fields).items():
        variable = f"{ServerSettings.model_config['env_prefix']}{name.upper()}"
        yield f"setting: {variable}"
        if field.annotation == SecretStr | None:
            yield f"setting: {variable}_FILE"


def _values_of(key, node):
    """Wherever they are in a JSON document."""
    if isinstance(node, dict):
        if key in node:
            yield node[key]
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from _values_of(key, child)


def _choices(owner, name, schema):
    listed = [value for values in _values_of("enum", schema) for value in values]
    yield from (f"{owner}: {name} = {value}" for value in [*listed, *_values_of("const", schema)])


def _messages(spec, node, sent, seen):
    """Those that the node refers to. A field that an answer must have breaks no program."""
    for reference in _values_of("$ref", node):
        name = reference.rpartition("/")[2]
        if (name, sent) in seen:
            continue
        seen.add((name, sent))
        schema, owner = spec["components"]["schemas"][name], f"message {name.partition('-')[0]}"
        for field, its_schema in schema.get("properties", {}).items():
            yield from _input(owner, field, sent and field in schema.get("required", []))
            yield from _choices(owner, field, its_schema)
        yield from _messages(spec, schema, sent, seen)


def _routes(spec):
    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            if _PRIVATE_TAGS & set(route["tags"]):
                continue
            owner, body = f"route {method.upper()} {path}", route.get("requestBody", {})
            for parameter in route.get("parameters", []):
                name = f"{parameter['in']} {parameter['name']}"
                yield from _input(owner, name, parameter.get("required"))
                yield from _choices(owner, name, parameter["schema"])
            yield from (f"{owner}: takes {media_type}" for media_type in body.get("content", {}))
            yield from (f"{owner}: answers {s}" for s in route["responses"] if s < "400")
            yield from _messages(spec, body, True, set())
            yield from _messages(spec, route["responses"], False, set())


def surface(cluster):
    spec = cluster.http.get("/openapi.json").json()
    commands = _command("command tunehub", typer.main.get_command(app))
    return {*_python(), *commands, *_settings(), *_routes(spec)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Cluster(Path(folder))) as new:
        new.start_server()
        print(*sorted(surface(new)), sep="\n")
