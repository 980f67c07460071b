"""Type stubs, which show editors and type checkers the names that are made at import: the operators' above all.

A module's stub is its source without the bodies, and with a declaration for each name that only the live module has.
Building the wheel runs `python -m mxnet._stubs FOLDER`, which writes them beside the modules in FOLDER/mxnet.
"""

import ast
import copy
import importlib
import inspect
import pkgutil
import sys
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import mxnet
from glueball.ops import Operator
from mxnet._frontend.lazy import lazy_submodules

# These, and the modules in those that are packages, make names at import.
ROOTS = ("ndarray", "symbol", "numpy", "numpy_extension", "random", "contrib.ndarray", "contrib.symbol")
# What the operators of these namespaces take and give. Those of `mx.npx` serve arrays and symbols alike.
_OPERANDS = {"ndarray": "mxnet.ndarray.ndarray.NDArray", "symbol": "mxnet.symbol.symbol.Symbol"}
_ANY = "typing.Any"

Definition = ast.FunctionDef | ast.ClassDef


def _attribute_type(annotation: Any) -> str:
    """What a caller may pass for an attribute, which is more than the body gets."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _ANY if arguments[0] is str else _attribute_type(arguments[0])  # such a text may be a context
    if origin in (typing.Union, types.UnionType):
        return " | ".join(_attribute_type(one) for one in arguments if one is not types.NoneType)
    if origin is Literal:
        return f"typing.Literal[{', '.join(map(repr, arguments))}] | builtins.str"
    if origin is tuple:
        item = _attribute_type(arguments[0]) + " | None" * (types.NoneType in typing.get_args(arguments[0]))
        return f"{item} | typing.Sequence[{item}]"
    return f"builtins.{annotation.__name__}" if annotation in (int, float, bool, str) else _ANY


def _operand_of(module: str) -> str:
    parts = module.split(".")
    found = [operand for part, operand in _OPERANDS.items() if part in parts]
    return found[0] if found and not any(part.startswith("numpy") for part in parts) else _ANY


def _operator_types(operator: Operator, module: str) -> dict[str, str]:
    """By parameter, and under "return". None stands for an input that is left out, or for a default."""
    operand = _operand_of(module)
    found = {"name": "builtins.str | None"}
    for one in operator.parameters:
        if one.kind is not one.VAR_KEYWORD:
            found[one.name] = f"{_attribute_type(one.annotation) if one.kind is one.KEYWORD_ONLY else operand} | None"
    outputs = operator.outputs
    is_single = not callable(outputs) and (outputs if isinstance(outputs, int) else len(outputs)) == 1
    # A symbol holds all of its outputs, and the result of a sparse operator is of a class that depends on the inputs.
    is_known = operand == _OPERANDS["symbol"] or (is_single and not module.endswith(".sparse"))
    return found | {"return": operand if is_known else _ANY}


class _Text(str):
    """Stands in a signature as it is, without quotes."""

    __repr__ = str.__str__


def _declaration(name: str, value: Any, module: str) -> ast.stmt:
    if not inspect.isfunction(value):
        return ast.parse(f"{name}: {_ANY}").body[0]
    operator = getattr(value, "_operator", None)
    known = {} if operator is None else _operator_types(operator, module)

    def typed(one: inspect.Parameter) -> inspect.Parameter:
        is_plain = one.default is one.empty or isinstance(one.default, (int, str, types.NoneType))
        is_plain |= isinstance(one.default, (float, tuple)) and "inf" not in repr(one.default)
        default = one.default if is_plain else _Text("...")
        return one.replace(annotation=_Text(known.get(one.name, _ANY)), default=default)

    parameters = list(map(typed, inspect.signature(value).parameters.values()))
    signature = inspect.Signature(parameters, return_annotation=_Text(known.get("return", _ANY)))
    [function] = ast.parse(f"def {name}{signature}: {value.__doc__ or ''!r}").body
    return _outlined(typing.cast(ast.FunctionDef, function), value)


def _outlined(definition: Definition, live: Any) -> Definition:
    """Without the code of functions, but with what has been added to the live class or function."""
    outline = copy.copy(definition)
    outline.body = [ast.Expr(ast.Constant(text))] if (text := ast.get_docstring(definition)) else []
    if isinstance(outline, ast.ClassDef):
        kept = _statements(definition.body, vars(live), live.__module__)
        stored = (x for x in ast.walk(definition) if isinstance(x, ast.Attribute) and isinstance(x.ctx, ast.Store))
        members = {x.attr: None for x in stored if ast.unparse(x.value) == "self" and not hasattr(live, x.attr)}
        members |= vars(live)
        added = [name for name in members if not name.startswith("_") and name not in _bound_by(kept)]
        outline.body += [*kept, *(_declaration(name, members[name], live.__module__) for name in added)]
    elif hasattr(live, "_takes_device") and not outline.args.kwarg:
        outline.args.kwonlyargs.append(ast.arg("device", ast.Name(_ANY)))
        outline.args.kw_defaults.append(ast.Constant(None))
    outline.body.append(ast.Expr(ast.Constant(...)))
    return outline


def _statements(body: list[ast.stmt], live: Any, module: str) -> list[ast.stmt]:
    """Those that declare something. Star imports are left out: of two, checkers let the first win."""
    kept: list[ast.stmt] = []
    for statement in body:
        names = _bound_by([statement])
        if names & {"*", "__all__", "__getattr__"}:
            continue
        if isinstance(statement, Definition):
            kept.append(_outlined(statement, live.get(statement.name)))
        elif isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            kept += statement.body
        elif isinstance(statement, ast.Assign) and all(inspect.isfunction(live.get(name)) for name in names):
            kept += [_declaration(name, live[name], module) for name in sorted(names)]
        elif names:
            kept.append(statement)
    return kept


def _bound_by(statements: list[ast.stmt]) -> set[str]:
    names: set[str] = set()
    for statement in statements:
        if isinstance(statement, Definition):
            names.add(statement.name)
        elif isinstance(statement, (ast.Import, ast.ImportFrom)):
            names.update(alias.asname or alias.name.partition(".")[0] for alias in statement.names)
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
            targets = (x for x in ast.walk(statement) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))
            names.update(target.id for target in targets)
    return names


def _submodules(module: types.ModuleType, source: ast.Module) -> dict[str, str]:
    """A package's public modules, by every name under which it loads them on first use."""
    found = {one.name: one.name for one in pkgutil.iter_modules(getattr(module, "__path__", []))}
    for call in ast.walk(source):
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(lazy_submodules.__name__):
            found |= {str(short.arg): ast.literal_eval(short.value) for short in call.keywords}
    return {short: name for short, name in found.items() if not short.startswith("_") and "__getattr__" in vars(module)}


def _addition(name: str, value: Any, module: str) -> ast.stmt:
    """An import where the value has a home of its own, so that editors lead there."""
    home = getattr(value, "__module__", module) if inspect.isfunction(value) or inspect.isclass(value) else module
    if home != module and home.startswith("mxnet.") and getattr(sys.modules[home], name, None) is value:
        return ast.parse(f"from {home} import {name} as {name}").body[0]
    return _declaration(name, value, module)


def stub_of(module: types.ModuleType) -> str:
    source = ast.parse(inspect.getsource(module))
    submodules = _submodules(module, source)
    listed = [name for name in getattr(module, "__all__", ()) if name not in submodules]
    live = {name: getattr(module, name) for name in listed} | vars(module)
    body = _statements(source.body, live, module.__name__)
    lazy = {short: name for short, name in submodules.items() if short not in _bound_by(body)}
    body += [ast.ImportFrom(module.__name__, [ast.alias(name, short)], 0) for short, name in lazy.items()]
    public = [name for name in {*live, *lazy} if not name.startswith("_") or name in live.get("__all__", ())]
    bound = _bound_by(body)
    body += [_addition(name, live[name], module.__name__) for name in sorted(public) if name not in bound]
    # A stub offers only the imports that it lists, or else imports under their own names.
    offered = sorted(live.get("__all__", public))
    for alias in (x for x in ast.walk(ast.Module(body, [])) if isinstance(x, ast.alias) and not x.asname):
        alias.asname = None if "." in alias.name else alias.name
    text = ast.unparse(ast.Module(body, []))
    imports = ["import builtins", "import typing"]
    for operand in _OPERANDS.values():  # under a name that none of the module's own hides
        home, _, name = operand.rpartition(".")
        imports += [f"from {home} import {name} as _{name}_"] * (operand in text)
        text = text.replace(operand, f"_{name}_")
    return "\n".join([repr(module.__doc__), *imports, text, f"__all__ = {offered}", ""])


def _modules() -> Iterator[types.ModuleType]:
    yield from (mxnet, importlib.import_module("mxnet.gluon"))  # they only load their parts on first use
    for root in ROOTS:
        yield (package := importlib.import_module(f"mxnet.{root}"))
        for found in pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}."):
            yield importlib.import_module(found.name)


def write_stubs(folder: Path) -> None:
    for module in list(_modules()):
        path = folder / Path(inspect.getfile(module)).relative_to(Path(mxnet.__file__).parents[1]).with_suffix(".pyi")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(stub_of(module), encoding="utf-8")


if __name__ == "__main__":
    write_stubs(Path(sys.argv[1]))
