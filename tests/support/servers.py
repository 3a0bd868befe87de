"""A web server on loopback that sends ranges of a folder's files, and can be told to fail."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class FileServer(ThreadingHTTPServer):
    """`fault(method)` may return "drop", "cut" or a status, for the request that has just come."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.sent, self.requests = 0, 0
        self.sends_ranges = self.sends_sizes = True
        self.fault = lambda method: None

    def handle_error(self, request, client_address):
        """A client may hang up as soon as it has the headers."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        fault, path = server.fault(self.command), server.folder / unquote(self.path[1:])
        if fault == "drop":
            return
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        status = path.stat()
        span = server.sends_ranges and re.fullmatch(
            r"bytes=(\d+)-(\d+)", self.headers["Range"] or ""
        )
        start, end = (int(span[1]), int(span[2]) + 1) if span else (0, status.st_size)
        end = min(end, status.st_size)
        self.send_response(206 if span else 200)
        self.send_header("ETag", f'"{status.st_mtime_ns}"')
        if span:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{status.st_size}")
        if server.sends_sizes:
            self.send_header("Content-Length", str(max(end - start, 0)))
        self.end_headers()
        if self.command == "GET":
            with path.open("rb") as file:
                file.seek(start)
                body = file.read(max(end - start, 0) // (2 if fault == "cut" else 1))
            server.sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    with FileServer(folder) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
