"""Importing micropatch changes nothing else in the process, and loads only what is needed."""

import json
import subprocess
import sys

from support.requirements import ADAPTERS

# No other module may load a framework, so the adapters themselves are left out.
SURVEY = f"ADAPTERS = {[f'micropatch.{name}' for name in ADAPTERS]}"
SURVEY += """
import atexit, contextlib, decimal, gc, importlib, json, locale, logging, os, pkgutil, signal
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

for name in sys.argv[1:]:
    with contextlib.suppress(ModuleNotFoundError):  # a C extension may list itself by an odd name
        importlib.import_module(name)
assert "micropatch" not in sys.modules
before = state()
import micropatch
for module in pkgutil.walk_packages(micropatch.__path__, "micropatch."):
    if module.name not in ADAPTERS:
        importlib.import_module(module.name)
changed = {key: repr((before[key], now)) for key, now in state().items() if now != before[key]}
others = [
    name
    for name, module in sys.modules.items()
    if getattr(module, "__spec__", None) and name.split(".")[0] not in ("micropatch", "__main__")
]
print(json.dumps({"changed": changed, "others": others}))
"""


def python(code, *words, folder=None):
    command = [sys.executable, "-c", code, *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_every_module_has_no_global_effect(tmp_path):
    # What other libraries do on import is not ours, so the second run loads them beforehand.
    others = json.loads(python(SURVEY, folder=tmp_path))["others"]
    assert {"aiokafka", "click", "jinja2"} <= set(others)
    assert not {*ADAPTERS, "langchain_core", "mcp"} & set(others)
    assert json.loads(python(SURVEY, *others, folder=tmp_path))["changed"] == {}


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
