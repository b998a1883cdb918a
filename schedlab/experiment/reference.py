"""Generates the experiment file's JSON Schema and reference page from the models. `make docs` writes both."""

import ast
import inspect
import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from kube_model.objects import Obj
from schedlab.experiment.fields import Section
from schedlab.experiment.model import Experiment
from schedlab_actors.messages import descendants

_TYPE_NAMES = {
    "string": "text",
    "integer": "whole number",
    "object": "map",
    "array": "list",
    "boolean": "true or false",
}
_PREFACE = """# The experiment file: every key

<!-- Made by `make docs` from schedlab/experiment/. Edit the docstrings there. -->

[Experiments](experiments.md) explains how to use the file. For completion in an editor, begin the file with
`# yaml-language-server: $schema=PATH/experiment.schema.json`, with the path of [the schema](experiment.schema.json).
"""


def schema() -> Obj:
    root = Experiment.model_json_schema(by_alias=True)
    models: dict[str, Any] = {model.__name__: model for model in descendants(Section)}
    for name, section in [("Experiment", root), *root["$defs"].items()]:
        defaults = models[name].model_construct().model_dump(by_alias=True, mode="json")
        docstrings = _field_docstrings(models[name])
        section["additionalProperties"] = False
        for key, field in section["properties"].items():
            if key in docstrings:
                described = {**field, "description": docstrings[key]}
                field.clear()
                field.update(sorted(described.items()))
            if field.get("title", "")[:1].isupper():
                del field["title"]  # pydantic's own title only repeats the key.
            field.pop("default", None)
            if defaults.get(key) is not None and "$ref" not in field:
                field["default"] = defaults[key]
            elif key not in section.get("required", ()) and isinstance(field.get("type"), list):
                field["type"] = [*field["type"], "null"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root}


def _field_docstrings(model: type[Section]) -> dict[str, str]:
    """Return the docstring that follows each field, by key. pydantic would read them at every start of the program."""
    docstrings = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(Section)]):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[model.model_fields[name].alias or name] = inspect.cleandoc(text)
    return docstrings


def reference() -> str:
    root = schema()
    return "\n".join([_PREFACE, *_sections("", root, root["$defs"], {})])


def files() -> dict[str, str]:
    """Return the text of each generated file, by its name in docs/."""
    return {"experiment.schema.json": json.dumps(schema(), indent=2) + "\n", "reference.md": reference()}


def _sections(path: str, section: Obj, definitions: Obj, seen: dict[str, str]) -> Iterator[str]:
    """Yield the Markdown for `section` and the sections inside it. `seen` has the heading of each one so far."""
    yield f"## {path or 'The top level'}\n\n{section['description']}\n\n| Key | Type | Default | Meaning |\n|-|-|-|-|"
    inner = {}
    for key, field in section["properties"].items():
        type_name = _type_name(field)
        if name := _section_in(field):
            if name not in seen:
                seen[name] = inner[name] = f"{path}.{key}".lstrip(".")
            type_name = f"[{type_name}](#{seen[name].replace('.', '').lower()})"
        default = "required" if key in section.get("required", ()) else _format_default(field.get("default"))
        yield f"| `{key}` | {type_name} | {default} | {' '.join(field.get('description', '').split())} |"
    yield ""
    for name, inner_path in inner.items():
        yield from _sections(inner_path, definitions[name], definitions, seen)


def _section_in(field: Obj) -> str:
    """Return the name of the section that `field` holds, or "" if it holds none."""
    parts = [field, field.get("items", {}), *field.get("anyOf", ())]
    return next((part["$ref"].rpartition("/")[2] for part in parts if "$ref" in part), "")


def _type_name(field: Obj) -> str:
    if "$ref" in field:
        return "section"
    if "anyOf" in field and field["anyOf"][-1].get("items") == field["anyOf"][0]:
        return f"{_type_name(field['anyOf'][0])}, or a list"
    if "anyOf" in field:
        return " or ".join(_type_name(option) for option in field["anyOf"] if option.get("type") != "null")
    if "enum" in field or "const" in field:
        return ", ".join(f"`{word}`" for word in field.get("enum") or [field["const"]])
    if "items" in field:
        return f"list of {_type_name(field['items']).replace('section', 'sections')}"
    types = field["type"] if isinstance(field["type"], list) else [field["type"]]
    return field.get("title") or " or ".join(_TYPE_NAMES.get(name) or name for name in types if name != "null")


def _format_default(default: Any) -> str:
    if default in (None, [], {}):
        return ""
    return f"`{yaml.safe_dump([default], default_flow_style=True, width=200).strip()[1:-1]}`"


if __name__ == "__main__":
    for file, text in files().items():
        Path(sys.argv[1], file).write_text(text, encoding="utf-8")
