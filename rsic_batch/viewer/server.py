"""Serve the viewer on this machine alone."""

import logging
import os
import socket
import sys
import webbrowser

import waitress

from rsic_batch.errors import InputError
from rsic_batch.layer.reader import open_layer
from rsic_batch.viewer.app import create_app

HOST = "127.0.0.1"


def view(layer: str | os.PathLike[str], port: int = 0, open_browser: bool = False) -> None:
    """Show a layer on a map until interrupted. Port 0 takes a free one; the address is printed."""
    opened = open_layer(layer)
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on port {port}: {error}. Choose another --port."
        ) from error
    with listener:
        # A map asks for dozens of squares at once, so a queue of requests is normal.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(create_app(opened), sockets=[listener], threads=6)
        address = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"Showing {opened.location} at {address} (Ctrl-C stops)", file=sys.stderr, flush=True)
        if open_browser:
            webbrowser.open(address)
        server.run()
