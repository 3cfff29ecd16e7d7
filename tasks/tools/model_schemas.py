"""Rewrites a server's schema so that every provider accepts it.

Only the model sees the result. Where that cannot express all of the server's schema, it allows
more, and the server refuses what it must.
"""

import json
import re
from typing import Any

from langchain_core.utils.json_schema import dereference_refs
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

Schema = dict[str, Any]

# LangChain writes every reference out, and a few that refer to each other can give millions.
_MOST_PARTS = 5000
_DEEPEST_REFERENCES = (16, 4, 2, 1)
_TYPES = {"array", "boolean", "integer", "null", "number", "object", "string"}
_MEANT = {
    "bool": "boolean",
    "dict": "object",
    "float": "number",
    "int": "integer",
    "list": "array",
    "str": "string",
}
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_HOLD_A_LIST = {*_COMBINATORS, "prefixItems"}
_HOLD_BY_NAME = {"properties", "patternProperties", "dependentSchemas"}
_HOLD_ONE = {"items", "contains", "propertyNames", "not", "if", "then", "else"}
_HOLD_ONE_OR_A_FLAG = {"additionalProperties", "unevaluatedProperties", "unevaluatedItems"}
_SPENT = {"$ref", "$dynamicRef", "$defs", "definitions", "$id", "id", "$anchor", "$schema"}
_NOT_AT_THE_ROOT = {*_COMBINATORS, "not", "if", "then", "else", "enum", "const", "items"}
_KINDS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("title", "description", "format", "pattern"), (str,)),
    **dict.fromkeys(("enum", "examples", "required"), (list,)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly", "nullable"), (bool,)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), (int,)),
    **dict.fromkeys(("minProperties", "maxProperties"), (int,)),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), (int, float)),
}
_ONLY_OF = {"array": ("items", "prefixItems"), "object": ("properties", "required")}


class Unmendable(Exception):
    """A schema that no model can be shown. The text says why, as the end of a sentence."""


class _TooLarge(Exception):
    pass


def for_models(schema: Schema) -> Schema:
    for depth in _DEEPEST_REFERENCES:
        try:
            fixed = _as_root(_Fixer(schema, depth).fix(schema, (id(schema),)))
        except (_TooLarge, RecursionError):
            continue
        try:
            dereference_refs(fixed)  # LangChain takes an argument named $ref for a reference.
        except Exception as error:
            raise Unmendable(f"LangChain cannot read its schema ({error})") from error
        return fixed
    raise Unmendable("its schema is too large")


def referred_to(reference: str, root: Schema) -> Any:
    """The schema that a `$ref` names.

    A broken reference allows anything, and nothing is fetched.
    """
    own_id = root.get("$id")
    if reference == "#" or reference == own_id:
        return root
    resource = DRAFT202012.create_resource(root if isinstance(own_id, str) else root | {"$id": ""})
    try:
        return Registry().resolver_with_root(resource).lookup(reference).contents
    except (Unresolvable, AttributeError, LookupError, TypeError, ValueError):
        return {}


class _Fixer:
    def __init__(self, root: Schema, deepest: int) -> None:
        self._root, self._deepest, self._parts = root, deepest, 0

    def fix(self, given: Any, within: tuple[int, ...]) -> Schema:
        """`within` identifies the schemas that references have led through."""
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise _TooLarge
        if not isinstance(given, dict):
            given = {"type": given} if isinstance(given, str) else {}
        schema = self._referred_to(given.get("$ref"), within)
        for key, value in given.items():
            if key in _HOLD_BY_NAME:
                if isinstance(value, dict):
                    own = {name: self.fix(each, within) for name, each in value.items()}
                    schema[key] = schema.get(key, {}) | own
            elif key in _HOLD_A_LIST or (key == "items" and isinstance(value, list)):
                if isinstance(value, list) and value:
                    parts = [self.fix(each, within) for each in value]
                    schema["prefixItems" if key == "items" else key] = parts
            elif key in _HOLD_ONE or key in _HOLD_ONE_OR_A_FLAG:
                is_flag = key in _HOLD_ONE_OR_A_FLAG and isinstance(value, bool)
                schema[key] = value if is_flag else self.fix(value, within)
            elif key not in _SPENT and _is_sound(key, value):
                schema[key] = value
        return _typed(_with_plain_enum(_with_required_defined(schema)))

    def _referred_to(self, reference: Any, within: tuple[int, ...]) -> Schema:
        if not isinstance(reference, str):
            return {}
        target = referred_to(reference, self._root)
        if isinstance(target, dict) and (id(target) in within or len(within) > self._deepest):
            return self.fix({k: target[k] for k in ("type", "description") if k in target}, within)
        return self.fix(target, (*within, id(target)))


def _is_sound(key: str, value: Any) -> bool:
    if key in _KINDS and type(value) not in _KINDS[key]:
        return False
    if key == "pattern":  # OpenAI refuses what Python cannot compile, such as \p{L}.
        try:
            re.compile(value)
        except (re.error, OverflowError):
            return False
    # LangChain would follow a reference even in an example.
    return not isinstance(value, dict | list) or '"$ref"' not in json.dumps(value)


def _with_required_defined(schema: Schema) -> Schema:
    if "required" in schema:
        names = [*dict.fromkeys(name for name in schema["required"] if isinstance(name, str))]
        schema["required"] = names
        if "properties" in schema:  # Gemini refuses a name that is not among them.
            schema["properties"] |= {name: {} for name in names if name not in schema["properties"]}
    return schema


def _with_plain_enum(schema: Schema) -> Schema:
    """Moves an enum into the description unless it has only strings that are not empty.

    Gemini accepts no other.
    """
    values = schema.get("enum")
    if values is None or (values and all(isinstance(each, str) and each for each in values)):
        return schema
    del schema["enum"]
    return _noting(schema, f"One of {json.dumps(values, ensure_ascii=False)}." if values else "")


def _typed(schema: Schema) -> Schema:
    given = schema.get("type")
    names = [str(each).lower() for each in (given if isinstance(given, list) else [given])]
    kinds = [*dict.fromkeys(_MEANT.get(name, name) for name in names)]
    if not kinds or not _TYPES.issuperset(kinds):
        schema.pop("type", None)
    elif len(kinds) == 1:
        schema["type"] = kinds[0]
        if kinds == ["array"]:
            schema.setdefault("items", {})
    else:  # Gemini's client takes a list of types for a string, or raises.
        del schema["type"]
        branches = [
            {"type": kind} | {k: schema.pop(k) for k in _ONLY_OF.get(kind, ()) if k in schema}
            for kind in kinds
        ]
        schema.setdefault("anyOf", [_typed(each) for each in branches])
    return schema


def _as_root(schema: Schema) -> Schema:
    """One object, with the arguments of all its alternatives."""
    if schema.get("type", "object") != "object":
        raise Unmendable(f"its schema takes {schema['type']}, where arguments are an object")
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    root = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    for key in _COMBINATORS:
        parts = [_as_root(p) for p in schema.get(key, []) if p.get("type", "object") == "object"]
        needs = [part.get("required", []) for part in parts]
        for name in dict.fromkeys(name for part in parts for name in part["properties"]):
            forms = [part["properties"][name] for part in parts if part["properties"].get(name)]
            forms = [form for at, form in enumerate(forms) if form not in forms[:at]]
            if key != "allOf" and len(forms) > 1:
                forms = [{"anyOf": forms}]
            for form in forms or [{}]:
                properties[name] = form | properties.get(name, {})
        holds = any if key == "allOf" else all
        required += [n for need in needs for n in need if holds(n in each for each in needs)]
        if key != "allOf" and len(parts) > 1:
            shapes = [part.get("required") or [*part["properties"]] for part in parts]
            listed = " or ".join(json.dumps(each, ensure_ascii=False) for each in shapes)
            root = _noting(root, f"Give the arguments of one alternative: {listed}.")
    root |= {"type": "object", "properties": properties}
    return _with_required_defined(root | {"required": required}) if required else root


def _noting(schema: Schema, note: str) -> Schema:
    text = f"{schema.get('description', '')} {note}".strip()
    return schema | {"description": text} if text else schema
