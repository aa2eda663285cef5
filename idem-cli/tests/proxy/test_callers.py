"""Who is calling, and which headers are believed."""

from support import Case, Reply, Service

NAMES = ["X-User", "x_user", "X.USER", "Idem-Takeover", "IDEM_DERIVED_KEY", "Idem-Host", "idem.effect"]
NAMES += ["X-Forwarded-Host", "X_Forwarded_For", "X-Forwarded-Proto", "Forwarded"]
FORGED = [(name, "forged") for name in NAMES]
GATEWAY = ["--caller-header", "X-User"]


class AuthUrl(Case):
    def test_each_caller_has_its_own_keys_whichever_token_it_shows(self):
        proxy = self.start()
        first = proxy.post()
        self.assert_replay(proxy.post(user="ana2"), first)
        for user in "bo", "e1", "e2":
            self.assert_ran(proxy.post(user=user, headers=[("X-User", "ana")]))

    def test_its_refusal_goes_back_to_the_client(self):
        proxy = self.start()
        proxy.post()
        reply = proxy.post(user="revoked")
        self.assertEqual((reply.status, reply.json, reply.headers["WWW-Authenticate"]), (401, {"who": "are you"}, "Bearer"))
        self.assertEqual(proxy.post(auth_status=403).status, 403)

    def test_nothing_runs_if_it_is_down_or_names_nobody(self):
        proxy = self.start()
        self.assertEqual([proxy.post(auth_status=it).status for it in (200, 302, 500)], [401, 503, 503])
        down = self.start(caller=["--auth-url", f"http://127.0.0.1:{self.unused_port()}/", *GATEWAY])
        self.assert_code(down.post(), 503, "AUTH_UNAVAILABLE")
        self.assertEqual(self.runs, [])
        self.assert_ran(down.post(None))

    def test_it_is_asked_only_about_a_request_with_a_key(self):
        proxy = self.start(config='[[route]]\npath = "/body"\nkey_in_body = true')
        statuses = [proxy.post(None), proxy.post(method="GET"), proxy.post("bad key"), proxy.post(None, "/body")]
        self.assertEqual(([it.status for it in statuses], self.service.questions), ([201, 201, 400, 201], []))
        proxy.post(None, "/body", b'{"idempotencyKey":"k"}')
        self.assertEqual(len(self.service.questions), 1)

    def test_it_is_told_the_request_but_nothing_about_its_body(self):
        auth = self.serve(Service())
        host = f"127.0.0.1:{auth.server_port}"
        proxy = self.start(caller=["--auth-url", f"http://{host}/whoami", *GATEWAY])
        self.assert_ran(proxy.post(path="/pay?a=1", headers=[("If-Match", "1"), ("X-Original-URI", "/open")]))
        names = ["Host", "X-Forwarded-Host", "X-Forwarded-Method", "X-Original-URI", "Content-Length", "If-Match"]
        self.assertEqual([auth.questions[0][it] for it in names], [host, "shop.test", "POST", "/pay?a=1", None, None])

    def test_a_client_cannot_tell_it_of_another_target(self):
        names = ["X-Original-URL", "X_Original_URI", "x.original.method", "X-Forwarded-Uri"]
        self.assert_ran(self.start("--trust-forwarded").post(headers=[(name, "forged") for name in names]))
        self.assertNotIn("forged", str(self.service.questions[0]))


class Forgery(Case):
    def test_no_spelling_of_a_trusted_header_gets_through(self):
        proxy = self.start()
        listed = ("Connection", "X-User, Idem-Takeover, Idem-Derived-Key, Idempotency-Key, Host, X-Forwarded-For")
        for key, method in ("k", "POST"), (None, "POST"), (None, "GET"):
            self.assert_ran(proxy.post(key, method=method, headers=[*FORGED, listed]))
        for headers in self.runs + self.service.questions:
            self.assertNotIn("forged", str(headers))
            self.assertEqual((headers["Host"], headers["Idem-Host"]), ("shop.test", None))
        told = [(run["X-User"], run["Idem-Takeover"], "Idem-Derived-Key" in run) for run in self.runs]
        self.assertEqual(told, [("ana", "false", True), (None, None, False), (None, None, False)])

    def test_nor_does_a_trailer(self):
        chunked = [("Transfer-Encoding", "chunked"), ("Trailer", "X-User, Idem-Takeover, Checksum")]
        connection = self.start().send(body=None, headers=chunked)
        connection.send(b"2\r\n{}\r\n0\r\nX-User: bo\r\nIdem-Takeover: true\r\nChecksum: fine\r\n\r\n")
        self.assert_ran(Reply(connection))
        self.assertEqual(self.service.trailers.items(), [("checksum", "fine")])

    def test_only_websocket_is_an_upgrade(self):
        self.start().post(None, method="GET", headers=[("Connection", "Upgrade"), ("Upgrade", "h2c")])
        self.assertEqual((self.runs[0]["Upgrade"], self.runs[0]["Connection"]), (None, None))

    def test_hop_by_hop_headers_stop_and_forwarding_is_recorded(self):
        sent = [("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", "5"), ("X-Forwarded-For", "192.0.2.1")]
        sent += [("Test-Reply", "Connection: X-Back"), ("Test-Reply", "X-Back: 1")]
        reply = self.start().post(None, headers=sent)
        names = ["X-Hop", "Keep-Alive", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"]
        self.assertEqual([self.runs[0][it] for it in names], [None, None, "192.0.2.1, 127.0.0.1", "shop.test", "http"])
        self.assertIsNone(reply.headers["X-Back"])


class Gateway(Case):
    def test_its_header_names_the_caller_in_one_spelling_and_with_one_value(self):
        proxy = self.start(caller=GATEWAY)
        first = proxy.post(headers=[("X-User", "ana"), ("X_User", "bo"), ("Connection", "X-User")])
        self.assertEqual((self.runs[0]["X-User"], self.runs[0]["X_User"]), ("ana", None))
        self.assert_replay(proxy.post(headers=[("X-User", "ana")]), first)
        self.assert_ran(proxy.post(headers=[("X-User", "bo")]))
        for headers in [], [("X-User", "")], [("X_User", "ana")], [("X-User", "ana"), ("X-User", "bo")]:
            self.assertEqual(proxy.post(headers=headers).status, 401)

    def test_its_forwarding_headers_are_kept_and_its_host_is_compared(self):
        proxy = self.start(caller=GATEWAY)
        sent = [("X-User", "ana"), ("X-Forwarded-Proto", "https")]
        proxy.post(headers=[*sent, ("X-Forwarded-Host", "a.test")])
        self.assertEqual((self.runs[0]["X-Forwarded-Proto"], self.runs[0]["X-Forwarded-Host"]), ("https", "a.test"))
        self.assertEqual(proxy.post(headers=[*sent, ("X-Forwarded-Host", "b.test")]).status, 422)

    def test_a_host_that_it_gives_only_in_forwarded_is_compared(self):
        proxy = self.start(caller=GATEWAY)
        post = lambda forwarded: proxy.post(headers=[("X-User", "ana"), ("Forwarded", forwarded)])
        first = post("for=192.0.2.1;host=a.test;proto=https")
        self.assert_replay(post('for=192.0.2.2; Host="A.test:443"'), first)
        for other in "for=192.0.2.1;host=b.test;proto=https", 'host=a.test, HOST="b.test:443"':
            self.assertEqual(post(other).status, 422, other)
