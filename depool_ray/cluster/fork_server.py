"""A program that imports the workers' libraries once, and forks each Ray worker from itself.

Ray starts a fresh Python for every actor, and a small grid would spend longer importing than
working. So Ray is made to run this file in place of its own launcher. Run that way, it hands its
arguments to the server, and the worker is running a moment later.

It is run by its path, and imports next to nothing until it serves.
"""

import argparse
import atexit
import gc
import json
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

ADDRESS = "DEPOOL_RAY_FORK_SERVER"
"""The variable that holds the path of the server's socket, in a folder that only the user opens."""


def serve(listener: socket.socket, modules: list[str]) -> None:
    """Import the modules, and then fork a worker for each request. Only workers return."""
    atexit.register(os._exit, 0)  # it runs last, and spares each worker a second of teardown
    gc.disable()  # imports leave no garbage, and looking for it takes a fifth of their time
    for module in modules:
        with suppress(Exception):  # a worker that needs it will meet the error, and report it
            import_module(module)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _become_worker(connection)
            return
        connection.close()


def _become_worker(connection: socket.socket) -> None:
    """Do what Ray's launcher would. The connection stays open for as long as the worker lives."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # Ray may end a worker's whole group
    arguments, variables = json.loads(connection.makefile().readline())
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--serialized-runtime-env-context", dest="context", default="{}")
    parser.add_argument("--language")
    options, sys.argv = parser.parse_known_args(arguments)
    os.environ.clear()
    os.environ.update(variables | json.loads(options.context).get("env_vars", {}))
    runpy.run_path(sys.argv[0], run_name="__main__")


def launch(arguments: list[str]) -> None:
    """Have the server start the worker that Ray asked for, and wait until it has ended."""
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(os.environ[ADDRESS])
    except ConnectionRefusedError:  # the server was killed, as when memory runs out
        own_launcher = os.path.join(os.path.dirname(arguments[0]), "setup_worker.py")
        os.execv(sys.executable, [sys.executable, own_launcher, *arguments])
    connection.sendall(json.dumps([arguments, dict(os.environ)]).encode() + b"\n")
    connection.recv(1)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:])
    else:
        launch(sys.argv[1:])
