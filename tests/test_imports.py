"""Importing micropatch changes nothing else in the process, and loads only what is needed."""

import ast
import json
import subprocess
import sys
from pathlib import Path

from support.requirements import ADAPTERS

ROOT = Path(__file__).parents[1]

# No other module may load a framework, so the adapters themselves are left out.
SURVEY = f"ADAPTERS = {[f'micropatch.{name}' for name in ADAPTERS]}"
SURVEY += """
import atexit, decimal, gc, importlib, json, locale, logging, os, pkgutil, signal
import socket, sys, threading, warnings

def state():
    named = logging.root.manager.loggerDict.values()
    loggers = [logging.root, *(each for each in named if isinstance(each, logging.Logger))]
    return {
        "loggers": {
            each.name: repr((each.level, each.handlers, each.filters, each.propagate))
            for each in loggers
            if each.level or each.handlers or each.filters or not each.propagate
        },
        "logging": (logging.getLoggerClass(), logging.root.manager.disable, logging.lastResort),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": threading.enumerate(),
        "exit hooks": atexit._ncallbacks(),
        "hooks": (sys.excepthook, threading.excepthook, list(sys.meta_path), sys.stdout),
        "limits": (sys.getrecursionlimit(), sys.get_int_max_str_digits(), gc.get_threshold()),
        "surroundings": (dict(os.environ), list(sys.path), os.getcwd(), os.listdir()),
        "defaults": (socket.getdefaulttimeout(), locale.getlocale(), decimal.getcontext().prec),
    }

for statement in sys.argv[1:]:
    exec(statement, {})
assert "micropatch" not in sys.modules
before = state()
import micropatch
for module in pkgutil.walk_packages(micropatch.__path__, "micropatch."):
    if module.name not in ADAPTERS:
        importlib.import_module(module.name)
changed = {key: repr((before[key], now)) for key, now in state().items() if now != before[key]}
print(json.dumps({"changed": changed, "loaded": list(sys.modules)}))
"""


def python(code, *words, folder=None):
    command = [sys.executable, "-c", code, *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def imports_of_other_libraries():
    """The import statements at the top level of our modules, but for the adapters."""
    paths = [p for name in ("schemas", "router", "streams") for p in (ROOT / name).rglob("*.py")]
    paths += [path for path in ROOT.glob("src/micropatch/**/*.py") if path.stem not in ADAPTERS]
    return {
        ast.unparse(node)
        for path in paths
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level)
    }


def test_importing_every_module_has_no_global_effect(tmp_path):
    # What other libraries do on import is not ours, so they are loaded beforehand.
    survey = json.loads(python(SURVEY, *sorted(imports_of_other_libraries()), folder=tmp_path))
    assert {"aiokafka", "click", "jinja2"} <= set(survey["loaded"])
    assert not {*ADAPTERS, "langchain_core", "mcp"} & set(survey["loaded"])
    assert survey["changed"] == {}


def test_no_command_but_the_worker_loads_faust():
    code = """
import importlib, pkgutil, sys
for package in ("cli", "inbox", "outcomes", "streams.kafka.client"):
    package = importlib.import_module(f"micropatch.{package}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
print(*sys.modules)
"""
    loaded = set(python(code).split())
    assert {"aiokafka", "micropatch.streams.topology"} <= loaded
    assert not {"faust", "micropatch.streams.kafka.worker"} & loaded
