"""Imports go one way: from the command, through publishing and the studies, to the rest."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "secondorder"
LOWER = {"optim", "models", "data", "runs", "report"}
CHAPTER_FOLDERS = {path.parent.name for path in PACKAGE.glob("studies/*/__init__.py")}


def imports():
    """Pairs of a module's path and a path that it imports, both below the package."""
    for file in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("secondorder"):
                for name in node.names:
                    yield file.relative_to(PACKAGE).parts, [*node.module.split(".")[1:], name.name]


def test_the_lower_packages_import_no_other_and_the_studies_nothing_above_them():
    edges = {(source[0], target[0]) for source, target in imports() if source[0] != target[0]}
    assert ("studies", "optim") in edges
    shared = {"paths", "float32", "markup", "__version__"}
    assert {target for source, target in edges if source in LOWER} <= shared
    assert not edges & {("studies", "publishing"), ("studies", "cli"), ("publishing", "cli")}


def test_no_chapters_folder_is_imported_by_another_study():
    pairs = [(s[1], t[1]) for s, t in imports() if s[0] == t[0] == "studies"]
    assert ("capacity", "capacity") in pairs
    assert not [(s, t) for s, t in pairs if t in CHAPTER_FOLDERS and s != t]
