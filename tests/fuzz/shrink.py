"""Makes a failing program smaller, one statement or subexpression at a time."""

import ast

_COMPOUND = ast.For | ast.While | ast.If


def _simpler_statements(body):
    for k, statement in reversed(list(enumerate(body))):
        # Without its counter a `while` might never end.
        counts = isinstance(statement, ast.AugAssign) and ast.unparse(statement.value) == "1"
        if not counts:
            yield body[:k] + body[k + 1 :] or [ast.Pass()]
        if isinstance(statement, _COMPOUND):
            yield body[:k] + statement.body + body[k + 1 :]


def _simpler_expressions(node):
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.Call) and not ast.unparse(node.func).startswith(("range", "np.float")):
        return node.args
    return [node.operand] if isinstance(node, ast.UnaryOp) else []


def _variants(source):
    """Statements first, and outer ones before inner ones."""
    tree = ast.parse(source)
    fields = [(node, *field) for node in ast.walk(tree) for field in ast.iter_fields(node)]
    fields.sort(key=lambda field: not isinstance(field[0], ast.stmt | ast.Module))
    for node, name, held in fields:
        if not isinstance(held, list):
            options = _simpler_expressions(held)
        elif name in ("body", "orelse"):
            options = _simpler_statements(held)
        else:
            options = (
                [*held[:k], simpler, *held[k + 1 :]]
                for k, item in enumerate(held)
                for simpler in _simpler_expressions(item)
            )
        for option in options:
            setattr(node, name, option)
            yield ast.unparse(tree)
        setattr(node, name, held)


def shrink(source, still_fails):
    """Each try is a compilation, so after a success it goes on from the same place."""
    tried, place = {source}, 0
    while True:
        variants = list(enumerate(_variants(source)))
        for at, variant in variants[place:] + variants[:place]:
            if variant not in tried:
                tried.add(variant)
                if still_fails(variant):
                    source, place = variant, at
                    break
        else:
            return source
