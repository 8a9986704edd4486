"""Data flows one way, and so do imports."""

import ast
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
STAGES = """
    version quoting cached pickling system symbolic targets
    describe lower plan emit driver tune build call files bench cli
""".split()  # noqa: SIM905


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_from_those_before_it(stage):
    paths = [*PROJECT.glob(f"codegen/{stage}.py"), *PROJECT.glob(f"codegen/{stage}/**/*.py")]
    used = {names[1] for path in paths for names in imports_of(path) if names[0] == "codegen"}
    assert paths
    assert used <= set(STAGES[: STAGES.index(stage) + 1])


def test_every_module_is_in_a_stage():
    assert {path.stem for path in PROJECT.glob("codegen/[!_]*")} == set(STAGES)


def test_no_test_module_imports_another():
    for path in PROJECT.glob("tests/**/*.py"):
        assert not [n for n in imports_of(path) if any(p.startswith("test_") for p in n)], path
