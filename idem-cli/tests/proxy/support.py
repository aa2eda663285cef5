"""A service that knows nothing of keys, and the proxy in front of it. Everything is on loopback."""

import hashlib
import http.client
import json
import os
import select
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
import unittest
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PATIENCE = 60
USERS = {"Bearer ana": "ana", "Bearer ana2": "ana", "Bearer bo": "bo", "Bearer e1": "\xe9", "Bearer e2": "\xe8"}
AUTH = ("--auth-url", "/whoami", "--caller-header", "X-User")

# So that no client is sent through an outside proxy, and no setting comes from the shell.
for variable in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("IDEM_")]:
    del os.environ[variable]


def eventually(check):
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came to be"
        time.sleep(0.02)
    return result


class Handler(BaseHTTPRequestHandler):
    """A request's `Test-*` headers say what to do with it."""

    protocol_version = "HTTP/1.1"

    def answer(self, status, value, headers=()):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, text in [("Content-Type", "application/json"), ("Content-Length", len(body)), *headers]:
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def parts(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            yield self.rfile.read(int(self.headers["Content-Length"] or 0))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
            self.server.has_part.set()
        self.server.trailers = http.client.parse_headers(self.rfile)

    def whoami(self):
        self.server.questions.append(self.headers)
        user = USERS.get(self.headers["Authorization"])
        if status := self.headers["Test-Auth-Status"]:
            self.answer(int(status), {})
        elif user:
            self.answer(200, {}, [("X-User", user)])
        else:
            self.answer(401, {"who": "are you"}, [("WWW-Authenticate", "Bearer")])

    def download(self):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Trailer", "Checksum, Idem-Note")
        self.end_headers()
        for _ in range(int(self.headers["Test-Mib"])):
            self.wfile.write(b"100000\r\n" + bytes(1 << 20) + b"\r\n")
            self.server.gate.wait(PATIENCE)
        self.wfile.write(b"0\r\nChecksum: fine\r\nIdem-Note: private\r\n\r\n")

    def serve(self):
        if self.path == "/whoami":
            return self.whoami()
        digest = hashlib.sha256()
        for part in self.parts():
            digest.update(part)
        self.server.runs.append(self.headers)
        self.server.peers.append(self.client_address)
        if self.headers["Test-Mib"]:
            return self.download()
        if self.headers["Test-Wait"]:
            self.server.gate.wait(PATIENCE)
        self.close_connection = bool(self.headers["Test-Hang-Up"] or self.headers["Test-Close"])
        if not self.headers["Test-Hang-Up"]:
            value = {"id": str(uuid.uuid4()), "object": "charge", "path": self.path, "sha256": digest.hexdigest()}
            headers = [line.split(": ") for line in self.headers.get_all("Test-Reply", [])]
            self.answer(int(self.headers["Test-Status"] or 201), value, headers)

    do_GET = do_HEAD = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, address=("127.0.0.1", 0), tls=None):
        super().__init__(address, Handler)
        self.runs, self.questions, self.gate, self.has_part = [], [], threading.Event(), threading.Event()
        self.peers, self.has_closed = [], threading.Event()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def shutdown_request(self, request):
        super().shutdown_request(request)
        self.has_closed.set()

    def stop(self):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A proxy that is killed resets its connections."""


class UnixService(Service):
    address_family = socket.AF_UNIX
    server_bind = socketserver.TCPServer.server_bind


class Reply:
    def __init__(self, connection):
        try:
            response = connection.getresponse()
            self.status, self.headers, self.body = response.status, response.headers, response.read()
        finally:
            connection.close()
        self.replayed = self.headers["Idempotent-Replayed"] == "true"

    @property
    def json(self):
        return json.loads(self.body)


class Proxy:
    def __init__(self, folder, flags, environment, stderr):
        self.log = Path(folder, f"{uuid.uuid4()}.log")
        with self.log.open("wb") as log:
            command = [os.environ["IDEM"], "proxy", "--listen", "127.0.0.1:0", *flags]
            self.process = subprocess.Popen(
                command, cwd=folder, env=os.environ | environment, stdout=subprocess.PIPE, stderr=stderr or log, bufsize=0
            )

    def announced_port(self):
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the proxy says nothing"
        line = self.process.stdout.readline()
        assert b" on http://" in line, self.log.read_text()
        return int(line.rsplit(b":", 1)[1])

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, key="k", path="/pay", body=b"{}", *, method="POST", user="ana", host="shop.test", headers=(), **test):
        """Gives the open connection. Other keywords become `Test-*` headers."""
        connection = self.connect()
        connection.putrequest(method, path, skip_host=True)
        usual = [("Host", host), ("Authorization", f"Bearer {user}"), ("Idempotency-Key", key)]
        usual += [("Content-Type", "application/json"), ("Content-Length", None if body is None else len(body))]
        usual += [("Test-" + name.replace("_", "-"), value) for name, value in test.items()]
        for name, value in [*usual, *headers]:
            if value is not None:
                connection.putheader(name, value)
        connection.endheaders(body)
        return connection

    def post(self, *args, **options):
        return Reply(self.send(*args, **options))

    def settled(self, *args, **options):
        return eventually(lambda: "Retry-After" not in (reply := self.post(*args, **options)).headers and reply)

    def raw(self, request):
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as connection:
            connection.sendall(request)
            return b"".join(iter(lambda: connection.recv(1 << 16), b""))


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.service = self.serve(Service())
        self.runs, self.upstream = self.service.runs, f"http://127.0.0.1:{self.service.server_port}"

    def serve(self, service):
        self.addCleanup(service.stop)
        return service

    def start(self, *flags, upstream=None, caller=AUTH, store="memory:", config=None, stderr=None, **environment):
        flags = ["--upstream", upstream or self.upstream, *caller, *flags]
        if store:
            flags += ["--store", store]
        if config:
            Path(self.folder, "idem.toml").write_bytes(config.encode())
            flags += ["--config", "idem.toml"]
        # A busy disk must not be taken for an outage.
        proxy = Proxy(self.folder, flags, {"IDEM_DEADLINE": "60s"} | environment, stderr)
        self.addCleanup(proxy.kill)
        proxy.port = proxy.announced_port()
        return proxy

    def idem(self, *arguments, **environment):
        command = [os.environ["IDEM"], *arguments]
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(command, cwd=self.folder, env=os.environ | environment, **options)

    def unused_port(self):
        """A port that refuses connections, and that nothing else can take."""
        held = socket.socket()
        self.addCleanup(held.close)
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]

    def assert_ran(self, reply, status=201):
        self.assertEqual((reply.status, reply.replayed), (status, False), reply.body)

    def assert_replay(self, reply, first):
        self.assertEqual((reply.status, reply.replayed, reply.body), (first.status, True, first.body))

    def assert_code(self, reply, status, code):
        self.assertEqual((reply.status, reply.json.get("error", {}).get("code")), (status, code), reply.body)
