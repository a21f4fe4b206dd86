"""Prints the public API of the installed package, for api/python.txt.

Signatures are read from the source, since the types in them are not loaded when the package runs.
"""

import ast
import importlib
from pathlib import Path

import ritenta

MODULES = ["", ".aiohttp", ".httpx", ".idempotency", ".opentelemetry", ".redis", ".requests", ".testing"]
SPECIAL = ("__init__", "__call__", "__enter__", "__exit__", "__iter__", "__aiter__", "__aenter__", "__aexit__")
# Users get these from the library and never make one.
NOT_CONSTRUCTED = ("Attempt", "Attempts", "Claim", "Retrier", "Run", "Stream")
# These have no public name, and users meet them in signatures.
REACHED = (
    "AttemptStep",
    "WaitStep",
    "StopStep",
    "DoneStep",
    "Verdict",
    "Predicate",
    "On",
    "Hook",
    "Until",
    "Fallback",
    "Streamable",
    "BindingLogger",
)


def name_of(node):
    return getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "")


def definitions():
    found = {}
    for path in sorted(Path(ritenta.__file__).parent.rglob("*.py")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            found[path.stem, name_of(node)] = found["", name_of(node)] = node
    return found


DEFINED = definitions()


def members(node, name):
    """A class's own members, then those of its private bases."""
    yield from (each for each in node.body if name_of(each) != "__init__" or name not in NOT_CONSTRUCTED)
    for base in map(ast.unparse, node.bases):
        if base == "Store":
            yield from (each for each in DEFINED["", base].body if name_of(each) != "__init__")


def lines(node):
    if isinstance(node, ast.ClassDef):
        bases = [base for base in map(ast.unparse, node.bases) if base not in ("Store", "Shared", "Fleet")]
        yield f"class {node.name}({', '.join(bases).replace('Refusal', 'Exception')})".removesuffix("()")
        for member in members(node, node.name):
            if (name := name_of(member)) and (name in SPECIAL or not name.startswith("_")):
                yield from (f"    {line}" for line in lines(member))
    elif isinstance(node, ast.AnnAssign):
        annotation = ast.unparse(node.annotation)
        yield (
            f"{name_of(node)} = {ast.unparse(node.value)}"
            if annotation == "TypeAlias"
            else f"{name_of(node)}: {annotation}"
        )
    else:
        prefix = "".join(f"@{ast.unparse(each)} " for each in node.decorator_list)
        keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        yield f"{prefix}{keyword} {node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"


print("# Written by `cargo xtask generate`. Lines may be added; changing or removing one breaks users.")
for suffix in MODULES:
    print(f"\n## ritenta{suffix}")
    for name in sorted(importlib.import_module(f"ritenta{suffix}").__all__):
        print(*lines(DEFINED.get((suffix[1:] or None, name)) or DEFINED["", name]), sep="\n")
print("\n## Types that signatures refer to")
for name in REACHED:
    print(*lines(DEFINED["", name]), sep="\n")
print("\n## pytest fixtures")
print(*lines(DEFINED["", "virtual_clock"]))
