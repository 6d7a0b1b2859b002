"""Whether an MCP tool's `outputSchema` would accept other text in place of a string, fewer rows, or one more key."""

import json
import re

from ctxd.events import JsonPath
from ctxd.formats.fields import Json, integer, mapping, string

MAX_SCHEMA_CHARS = 32 * 1024
MAX_SUBSCHEMAS = 256

# These judge a value together with all that is inside it, or in ways that are not followed here.
_ON_ANY_VALUE = ("enum", "const", "not", "if", "uniqueItems", "contains", "dependentSchemas", "dependencies")
_UNFOLLOWED = ("$dynamicRef", "$recursiveRef")
_ON_STRINGS = ("pattern", "format", "maxLength", "contentEncoding", "contentMediaType", "contentSchema")
_ON_KEYS = ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames", "maxProperties")
_ON_SIZES = ("minLength", "minItems")
_ANY_RULE = re.compile(
    "|".join(map(re.escape, (*_ON_ANY_VALUE, *_UNFOLLOWED, *_ON_STRINGS, *_ON_KEYS, *_ON_SIZES, "$ref")))
)
NOTHING_FREE: Json = {"const": None}


def worth_keeping(schema: object) -> Json | None:
    """The schema if it may restrict a change. One too large to keep is taken to forbid every change."""
    text = json.dumps(schema)
    if not _ANY_RULE.search(text):
        return None
    return mapping(schema) if len(text) <= MAX_SCHEMA_CHARS else NOTHING_FREE


def accepts_any_text(root: Json, path: JsonPath) -> bool:
    """True only if no branch of the schema that could reach this string restricts it."""
    schemas = _reaching(root, path)
    return schemas is not None and not any(
        schema.get("minLength") not in (None, 0, 1) or any(rule in schema for rule in _ON_STRINGS) for schema in schemas
    )


def accepts_another_key(root: Json) -> bool:
    schemas = _reaching(root, ())
    return schemas is not None and all(schema.get(rule, True) in (True, {}) for schema in schemas for rule in _ON_KEYS)


def least_items(root: Json, path: JsonPath) -> int | None:
    """How short the list at this place may become; None if it must stay as it is."""
    schemas = _reaching(root, path)
    return None if schemas is None else max([0, *(integer(schema.get("minItems")) or 0 for schema in schemas)])


def _reaching(root: Json, path: JsonPath) -> list[Json] | None:
    """Every branch of the schema that could judge the value at this place."""
    schemas = _expanded(root, [root])
    for step in path:
        if schemas is None:
            break
        schemas = _expanded(root, [inner for schema in schemas for inner in _inside(schema, step)])
    return schemas


def _expanded(root: Json, pending: list[object]) -> list[Json] | None:
    """The schemas with their branches and references, or None if any restricts the whole value."""
    found: list[Json] = []
    while pending:
        schema = mapping(pending.pop())
        if len(found) > MAX_SUBSCHEMAS or any(rule in schema for rule in (*_ON_ANY_VALUE, *_UNFOLLOWED)):
            return None
        found.append(schema)
        for key in ("allOf", "anyOf", "oneOf"):
            pending += _listed(schema.get(key))
        if "$ref" in schema:
            pending.append(_referred(root, string(schema["$ref"])))
    return found


def _inside(schema: Json, step: str | int) -> list[object]:
    if isinstance(step, int):
        keys = ("prefixItems", "items", "additionalItems", "unevaluatedItems")
        return [inner for key in keys for inner in _listed(schema.get(key))]
    own = mapping(schema.get("properties")).get(step)
    others = [*_listed(schema.get("additionalProperties")), *_listed(schema.get("unevaluatedProperties"))]
    return [*(others if own is None else [own]), *mapping(schema.get("patternProperties")).values()]


def _listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list) else [] if value is None else [value]


def _referred(root: Json, reference: str) -> object:
    base, *steps = reference.split("/")
    target: object = root if base == "#" else None
    for step in steps:
        target = mapping(target).get(step.replace("~1", "/").replace("~0", "~"))
    return NOTHING_FREE if target is None else target
