"""Break the applier in many small ways, and see whether its tests notice.

    pip install cosmic-ray==8.9.0
    python benchmarks/mutants.py [apply diff ...]

The mutants are those of cosmic-ray's operators, and one for each deleted statement. Each meets only
its own module's tests. cosmic-ray's runner would start Python for every mutant and edit the
source on disk, so here one process collects the tests and forks, and the child swaps the module.

It fails if a survivor is not explained in mutants.toml, or an explanation has no survivor.
"""

import importlib
import os
import pickle
import resource
import signal
import sys
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

import pytest
from _pytest.runner import runtestprotocol
from cosmic_ray import plugins
from cosmic_ray.ast import ast_nodes, get_ast
from parso.tree import NodeOrLeaf

ROOT = Path(__file__).parent.parent
SOURCE, TESTS = ROOT / "router/applier", ROOT / "tests/router/applier"
TEST_FILES = {
    "apply": ["test_review", "test_valid_values", "test_apply"],
    "authority": ["test_authority", "test_grants"],
    "diff": ["test_loss", "test_diff"],
    "rfc6902": ["test_rfc6902"],
}
CPU_SECONDS = 20
BYTES = 4 << 30


class Mutant(NamedTuple):
    source: str
    line: int
    name: str  # it holds no line number, so an explanation outlasts edits elsewhere


def mutants(source: str) -> Iterator[Mutant]:
    classes = map(plugins.get_operator, plugins.operator_names())
    operators = [each() for each in classes if not each.arguments()]
    lines = source.splitlines(keepends=True)
    for node in ast_nodes(get_ast(source)):
        if _is_annotation(node):
            continue
        if _is_statement(node):
            (first, start), (last, end) = node.start_pos, node.end_pos
            before = "".join(lines[: first - 1]) + lines[first - 1][:start]
            after = lines[last - 1][end:] + "".join(lines[last:])
            yield Mutant(f"{before}pass{after}", first, f"without {lines[first - 1].strip()}")
        for operator in operators:
            for index, _ in enumerate(operator.mutation_positions(node)):
                mutated = _mutated(node, operator, index)
                pairs = enumerate(zip(lines, mutated.splitlines(True), strict=False), 1)
                if differing := next(((n, a, b) for n, (a, b) in pairs if a != b), None):
                    number, was, now = differing
                    yield Mutant(mutated, number, " ".join(now.split()) or "without " + was.strip())


def _mutated(node: NodeOrLeaf, operator, index: int) -> str:
    """Operators edit the tree in place, so each works on a tree of its own."""
    route = []
    while node.parent:
        route.append(next(i for i, each in enumerate(node.parent.children) if each is node))
        node = node.parent
    holder = tree = pickle.loads(pickle.dumps(node))
    for step in reversed(route[1:]):
        holder = holder.children[step]
    new = operator.mutate(holder.children[route[0]], index)
    holder.children[route[0] : route[0] + 1] = [] if new is None else [new]
    return tree.get_code()


def _is_annotation(node: NodeOrLeaf) -> bool:
    while node.parent:
        before = node.get_previous_sibling()
        typed = node.parent.type in ("tfpdef", "annassign") and before == ":"
        if typed or before == "->":
            return True
        node = node.parent
    return False


def _is_statement(node: NodeOrLeaf) -> bool:
    """A simple statement in a function, other than a docstring."""
    simple = node.parent and node.parent.type == "simple_stmt"
    return bool(
        simple and node.type not in ("string", "newline") and node.search_ancestor("funcdef")
    )


def _swap(module: ModuleType, code: CodeType, tests: set[ModuleType]) -> None:
    """Run the code as the module, and hand its new objects to all that imported the old."""
    old = dict(vars(module))
    exec(code, vars(module))
    ours = [each for name, each in sys.modules.items() if name.startswith("micropatch")]
    for importer in (*ours, *tests):
        for name in old.keys() & vars(importer).keys():
            if vars(importer)[name] is old[name]:
                setattr(importer, name, getattr(module, name))


def _compiled(source: str) -> CodeType | None:
    """None for what is not Python, such as `if not x := y`. It must not count as killed."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning), suppress(SyntaxError):
        return compile(source, "<mutant>", "exec")
    return None


def passes(module: ModuleType, code: CodeType, items: list[pytest.Item]) -> bool:
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
        _swap(module, code, {item.module for item in items})
        for item, following in zip(items, [*items[1:], None], strict=True):
            if any(each.failed for each in runtestprotocol(item, log=False, nextitem=following)):
                break
        else:
            os._exit(0)
    finally:
        os._exit(1)


class Run:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.totals: Counter[str] = Counter()

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo) -> None:
        if call.excinfo and call.excinfo.type is not pytest.skip.Exception:
            os._exit(1)  # nobody reads the traceback, and it costs more than the tests

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        groups = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())["equivalent"]
        for name in self.names:
            module = importlib.import_module(f"micropatch.router.applier.{name}")
            items = [item for item in session.items if item.path.stem in TEST_FILES[name]]
            source = (SOURCE / f"{name}.py").read_text()
            if not passes(module, compile(source, name, "exec"), items):
                pytest.exit(f"the tests of {name}.py fail with no mutant; mend that first", 1)
            explained = {each for group in groups for each in group.get(name, ())}
            unused, counts = set(explained), Counter()
            for mutant in dict.fromkeys(mutants(source)):
                if (code := _compiled(mutant.source)) is None:
                    counts["not Python"] += 1
                elif not passes(module, code, items):
                    counts["killed"] += 1
                elif mutant.name in explained:
                    counts["equivalent"] += 1
                    unused.discard(mutant.name)
                else:
                    counts["unexplained"] += 1
                    print(f"{name}.py:{mutant.line}: {mutant.name}", flush=True)
            for each in sorted(unused):
                counts["stale"] += 1
                print(f"mutants.toml: no survivor in {name}.py is `{each}`")
            print(f"{name}.py: {_told(counts)}", flush=True)
            self.totals += counts
        print(f"in all: {_told(self.totals)}")
        return True


def _told(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.most_common())


def main() -> int:
    run = Run(sys.argv[1:] or list(TEST_FILES))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.nice(10)
    files = [str(TESTS / f"{file}.py") for name in run.names for file in TEST_FILES[name]]
    quiet = ["-qqs", "--assert=plain", "--disable-warnings", "-p", "no:cacheprovider"]
    failed = pytest.main([*quiet, *files], plugins=[run])
    return int(bool(failed or run.totals["unexplained"] or run.totals["stale"]))


if __name__ == "__main__":
    sys.exit(main())
