"""What passes through, with real clients and servers."""

import hashlib
import signal
import ssl
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from socket import create_connection

import grpc
import stripe
from support import PATIENCE, Case, Reply, Service, eventually
from websockets.sync.client import connect
from websockets.sync.server import serve

SHARED = ["--shared-caller"]
MIB = bytes(1 << 20)


class Http(Case):
    def test_the_target_and_the_body_arrive_as_they_were_sent(self):
        proxy, path, body = self.start(), "/A//b/../%2f%41;x/?q=%7e&q=+", b'{ "a" : 1.0 }'
        for key in "k", None:
            reply = proxy.post(key, path, body).json
            self.assertEqual((reply["path"], reply["sha256"]), (path, hashlib.sha256(body).hexdigest()))

    def test_a_target_that_is_a_whole_url_arrives_as_its_path(self):
        proxy = self.start()
        for url, path in ("http://a.test", "/"), ("http://a.test?q", "/?q"), ("http://a.test/b?q", "/b?q"):
            self.assertEqual((proxy.post(None, url).json["path"], self.runs[-1]["Host"]), (path, "a.test"))

    def test_an_idle_connection_is_used_again_and_then_closed_but_a_busy_one_is_left(self):
        proxy = self.start(caller=SHARED)
        download = proxy.send(None, method="GET", mib=2)
        self.addCleanup(download.close)
        response = download.getresponse()
        eventually(lambda: proxy.post(None) and self.service.peers[-1] == self.service.peers[-2])
        self.assertNotIn(self.service.peers[0], self.service.peers[1:])
        self.assertTrue(self.service.has_closed.wait(PATIENCE))
        self.service.gate.set()
        self.assertEqual(len(response.read()), 2 << 20)

    def test_a_crowd_can_connect_while_the_proxy_is_busy(self):
        proxy = self.start()
        proxy.process.send_signal(signal.SIGSTOP)
        for _ in range(min(500, int(Path("/proc/sys/net/core/somaxconn").read_text()))):
            self.addCleanup(create_connection(("127.0.0.1", proxy.port), PATIENCE).close)
        proxy.process.send_signal(signal.SIGCONT)
        self.assert_ran(proxy.post())

    def test_large_bodies_stream_both_ways_in_little_memory(self):
        proxy = self.start()
        upload, digest = proxy.send(None, body=None, headers=[("Transfer-Encoding", "chunked")]), hashlib.sha256()
        for _ in range(128):
            upload.send(b"100000\r\n" + MIB + b"\r\n")
            digest.update(MIB)
            self.assertTrue(self.service.has_part.wait(PATIENCE))
        upload.send(b"0\r\n\r\n")
        self.assertEqual(Reply(upload).json["sha256"], digest.hexdigest())

        download = proxy.send(None, method="GET", mib=128)
        self.addCleanup(download.close)
        response = download.getresponse()
        self.assertEqual(response.read(10), bytes(10))
        self.service.gate.set()
        self.assertEqual(10 + sum(map(len, iter(lambda: response.read(1 << 20), b""))), 128 << 20)
        peak = Path(f"/proc/{proxy.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        self.assertLess(int(peak) >> 10, 100)

    def test_trailers_pass_and_are_replayed(self):
        proxy = self.start(caller=SHARED)
        self.service.gate.set()
        head = b"POST / HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nConnection: close\r\nTest-Mib: 1\r\n"
        for key in b"", b"Idempotency-Key: k\r\n", b"Idempotency-Key: k\r\n":
            self.assertEqual(proxy.raw(head + key + b"\r\n").rsplit(b"\r\n0\r\n", 1)[1], b"checksum: fine\r\n\r\n")
        self.assertEqual(len(self.runs), 2)

    def test_a_body_has_one_framing_when_it_arrives(self):
        proxy = self.start(caller=SHARED)
        both = b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"
        for start in b"POST / HTTP/1.1\r\n", b"POST / HTTP/1.1\r\nIdempotency-Key: k\r\n", b"GET / HTTP/1.1\r\n":
            reply = proxy.raw(start + b"Host: a\r\nConnection: close, Transfer-Encoding\r\n" + both)
            self.assertIn(hashlib.sha256(b"{}").hexdigest().encode(), reply)
        self.assertEqual([run["Content-Length"] for run in self.runs], [None] * 3)

    def test_a_head_response_keeps_its_length(self):
        reply = self.start().post(None, method="HEAD", body=None)
        self.assertEqual((reply.status, int(reply.headers["Content-Length"]) > 100, reply.body), (201, True, b""))

    def test_http_1_0_needs_no_host_and_connect_is_refused(self):
        proxy = self.start()
        self.assertRegex(proxy.raw(b"GET / HTTP/1.0\r\n\r\n"), b"^HTTP/1.0 201")
        target = self.upstream.removeprefix("http://").encode()
        self.assertRegex(proxy.raw(b"CONNECT " + target + b" HTTP/1.1\r\nConnection: close\r\n\r\n"), b"^HTTP/1.1 501")

    def test_an_http_2_client_reaches_an_http_1_service(self):
        proxy = self.start()
        command = ["curl", "-qsS", "--http2-prior-knowledge", f"http://127.0.0.1:{proxy.port}/pay", "-d", "a=1"]
        for header in "Idempotency-Key: k", "Authorization: Bearer ana", "Cookie: a=1", "Cookie: b=2":
            command += ["-H", header]
        first, again = [subprocess.check_output([*command, "-w", " %{http_version} %{http_code}"]) for _ in range(2)]
        self.assertEqual((first, first[-6:], len(self.runs)), (again, b" 2 201", 1))
        self.assertEqual((self.runs[0]["Cookie"], self.runs[0]["Host"]), ("a=1; b=2", f"127.0.0.1:{proxy.port}"))

    def test_an_https_upstream_is_verified(self):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        command += " -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem"
        subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "cert.pem", self.folder / "key.pem")
        port = self.serve(Service(tls=tls)).server_port
        self.assert_ran(self.start(upstream=f"https://localhost:{port}", SSL_CERT_FILE="cert.pem").post())
        for host, trust in ("localhost", {}), ("127.0.0.1", {"SSL_CERT_FILE": "cert.pem"}):
            proxy = self.start(upstream=f"https://{host}:{port}", caller=SHARED, **trust)
            self.assert_code(proxy.post(), 502, "UPSTREAM_UNREACHABLE")
            self.assertIn("certificate verify failed", proxy.log.read_text())

    def test_a_websocket_carries_messages_both_ways(self):
        def shout(socket):
            for message in socket:
                socket.send(f"{message.upper()} {socket.request.headers.get('X-User')}")

        with serve(shout, "127.0.0.1", 0) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            proxy = self.start(upstream=f"http://127.0.0.1:{server.socket.getsockname()[1]}")
            url = f"ws://127.0.0.1:{proxy.port}/chat"
            with connect(url, additional_headers={"X-User": "forged"}, open_timeout=PATIENCE) as socket:
                for word in "one", "two":
                    socket.send(word)
                    self.assertEqual(socket.recv(PATIENCE), f"{word.upper()} None")


class Grpc(Case):
    def setUp(self):
        super().setUp()
        self.grpc_upstream = f"unix:{self.folder}/grpc.sock"
        self.server = self.listen()
        self.proxy = self.start(upstream=self.grpc_upstream, caller=SHARED)
        self.address = f"127.0.0.1:{self.proxy.port}"
        self.channel = grpc.insecure_channel(self.address)
        self.addCleanup(self.channel.close)

    def listen(self):
        methods = {"Pay": grpc.unary_unary_rpc_method_handler(self.pay)}
        methods["Chat"] = grpc.stream_stream_rpc_method_handler(lambda words, _: (word.upper() for word in words))
        server = grpc.server(ThreadPoolExecutor(2), [grpc.method_handlers_generic_handler("Shop", methods)])
        server.add_insecure_port(self.grpc_upstream)
        server.start()
        self.addCleanup(lambda: server.stop(0).wait())
        return server

    def pay(self, request, context):
        self.runs.append(request)
        context.set_trailing_metadata([("receipt", str(uuid.uuid4()))])
        if request == b"fail":
            context.send_initial_metadata([])
            context.abort(grpc.StatusCode.INTERNAL, "broken")
        return uuid.uuid4().bytes

    def call(self, request):
        pay = self.channel.unary_unary("/Shop/Pay")
        reply, call = pay.with_call(request, PATIENCE, [("idempotency-key", "k")])
        return reply, dict(call.trailing_metadata())["receipt"]

    def test_an_error_in_the_trailers_frees_the_key_and_a_reply_is_replayed_with_them(self):
        with self.assertRaises(grpc.RpcError) as failed:
            self.call(b"fail")
        self.assertEqual((failed.exception.code(), failed.exception.details()), (grpc.StatusCode.INTERNAL, "broken"))
        self.assertEqual(self.call(b"pay"), self.call(b"pay"))
        self.assertEqual(self.runs, [b"fail", b"pay"])

    def test_an_http_1_client_reaches_a_service_that_speaks_only_http_2(self):
        proxy = self.start("--upstream-http2", upstream=self.grpc_upstream, caller=SHARED)
        head = b"POST /Shop/Chat HTTP/1.1\r\nHost: a\r\nContent-Type: application/grpc\r\nTE: trailers\r\n"
        reply = proxy.raw(head + b"Connection: close\r\nContent-Length: 8\r\n\r\n\0\0\0\0\3one")
        self.assertRegex(reply, b"(?s)^HTTP/1.1 200.*ONE")

    def test_a_service_that_has_restarted_is_reached_again(self):
        pay = self.channel.unary_unary("/Shop/Pay")
        pay(b"before", PATIENCE)
        self.server.stop(0).wait()
        eventually(lambda: pay.future(b"down", PATIENCE).exception() and "sent=false" in self.proxy.log.read_text())
        self.listen()
        self.assertEqual(self.call(b"after"), self.call(b"after"))
        self.assertEqual(self.runs, [b"before", b"after"])

    def test_a_client_cannot_open_more_connections_to_the_service_by_naming_more_hosts(self):
        def sockets_after(host):
            with grpc.insecure_channel(self.address, [("grpc.default_authority", host)]) as channel:
                channel.unary_unary("/Shop/Pay")(b"", PATIENCE)
            return Path("/proc/net/unix").read_text().count(self.grpc_upstream.removeprefix("unix:"))

        self.assertEqual(sockets_after("a.test"), sockets_after("b.test"))

    def test_a_stream_flows_both_ways_at_once(self):
        heard = []

        def words():
            yield b"one"
            eventually(lambda: heard)
            yield b"two"

        for word in self.channel.stream_stream("/Shop/Chat")(words(), PATIENCE):
            heard.append(word)
        self.assertEqual(heard, [b"ONE", b"TWO"])


class StripeSdk(Case):
    def charge(self, amount=100, key=None, **headers):
        stripe.enable_telemetry = False
        url = f"http://127.0.0.1:{self.proxy.port}"
        client = stripe.StripeClient("ana", base_addresses={"api": url}, max_network_retries=20)
        options = {"headers": headers} | ({"idempotency_key": key} if key else {})
        return client.v1.charges.create({"amount": amount, "currency": "eur"}, options)

    def test_its_own_retries_through_a_timeout_and_a_key_in_use_charge_once(self):
        flags = ["--set", "dialect=stripe", "--upstream-timeout", "200ms", "--metrics-listen", "127.0.0.1:0"]
        self.proxy = self.start(*flags, caller=SHARED)
        metrics = ["curl", "-qsS", f"http://127.0.0.1:{self.proxy.announced_port()}/metrics"]
        with ThreadPoolExecutor(1) as background:
            charge = background.submit(self.charge, **{"Test-Wait": "1"})
            eventually(lambda: charge.done() or b"IN_USE" in subprocess.check_output(metrics))
            self.service.gate.set()
            self.assertEqual(charge.result().last_response.headers["Idempotent-Replayed"], "true")
        self.assertEqual(len(self.runs), 1)

    def test_it_stops_at_an_unknown_outcome_and_understands_a_mismatch(self):
        self.proxy = self.start("--set", "dialect=stripe")
        with self.assertRaises(stripe.StripeError) as failed:
            self.charge(**{"Test-Hang-Up": "1"})
        self.assertEqual((failed.exception.error.code, len(self.runs)), ("idempotency_outcome_unknown", 1))
        self.assertEqual(self.charge(key="k").id, self.charge(key="k").id)
        with self.assertRaises(stripe.IdempotencyError):
            self.charge(200, key="k")
