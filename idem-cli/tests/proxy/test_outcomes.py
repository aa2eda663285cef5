"""What becomes of a key."""

import signal
import socket
import subprocess
from pathlib import Path

from support import PATIENCE, Case, Reply, UnixService, eventually

UNKNOWN = (409, "IDEMPOTENCY_OUTCOME_UNKNOWN")


class Outcomes(Case):
    def test_a_status_from_the_upstream_is_judged_as_in_the_library(self):
        proxy = self.start()
        for status in 400, 408, 429, 500, 502, 504:
            self.assert_ran(proxy.post(str(status), status=status), status)
            self.assert_ran(proxy.post(str(status), body=b'{"corrected":1}'))
        for status in 201, 404, 409, 422:
            first = proxy.post(str(status), status=status)
            self.assert_replay(proxy.post(str(status)), first)

    def test_the_upstream_can_say_what_happened_and_the_client_does_not_hear_it(self):
        proxy = self.start()
        first = proxy.post("a", status=500, reply="Idem-Effect: Happened")
        self.assert_replay(again := proxy.post("a"), first)
        other = proxy.post("b", reply="Idem-Effect: nothing-happened")
        self.assert_ran(proxy.post("b"))
        unkeyed = proxy.post(None, reply="Idem_Effect: happened")
        for reply in first, again, other, unkeyed:
            self.assertNotRegex(str(reply.headers), "(?i)idem.effect")

    def test_an_unanswered_request_on_a_pooled_connection_is_not_sent_again(self):
        proxy = self.start("--set", "keep=2xx,5xx")
        for key in "k", None:
            proxy.post(None)
            self.assert_code(proxy.post(key, hang_up=1), 502, "UPSTREAM_NO_ANSWER")
        self.assert_code(proxy.post(), *UNKNOWN)
        self.assertEqual(len(self.runs), 4)

    def test_a_pooled_connection_that_the_upstream_has_closed_is_replaced(self):
        proxy = self.start(caller=["--shared-caller"])
        proxy.post(None, close=1)
        self.assertTrue(self.service.has_closed.wait(PATIENCE))
        proxy.raw(b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n")  # The proxy has now had a turn.
        self.assert_ran(proxy.post())

    def test_a_request_that_was_never_sent_frees_its_key(self):
        path = str(self.folder / "late.sock")
        proxy = self.start("--set", "at_most_once=true", upstream=f"unix:{path}", caller=["--shared-caller"])
        self.assert_code(proxy.post(), 502, "UPSTREAM_UNREACHABLE")
        self.serve(UnixService(path))
        self.assert_ran(first := proxy.post(body=b"[]"))
        self.assert_replay(proxy.post(body=b"[]"), first)

    def test_at_most_once_if_it_is_given_also_covers_errors(self):
        proxy = self.start("--set", "at_most_once=true")
        proxy.post(status=500)
        self.assert_code(proxy.post(), *UNKNOWN)

    def test_without_at_most_once_a_retry_is_a_takeover_with_the_same_derived_key(self):
        proxy = self.start("--set", "at_most_once=false")
        proxy.post(hang_up=1)
        proxy.settled(status=500)
        self.assert_ran(proxy.settled())
        proxy.post("other")
        self.assertEqual([run["Idem-Takeover"] for run in self.runs], ["false", "true", "true", "false"])
        derived = [run["Idem-Derived-Key"] for run in self.runs]
        self.assertEqual((len(set(derived[:3])), len(set(derived))), (1, 2))

    def test_a_timeout_goes_on_waiting_for_the_retry(self):
        proxy = self.start("--upstream-timeout", "200ms", caller=["--shared-caller"])
        self.assert_code(proxy.post(wait=1), 504, "UPSTREAM_TIMEOUT")
        eventually(lambda: self.runs)
        self.service.gate.set()
        again = proxy.settled()
        self.assertEqual((again.status, again.replayed, len(self.runs)), (201, True, 1))

    def test_a_request_without_a_key_times_out_too(self):
        proxy = self.start("--upstream-timeout", "200ms")
        self.assert_code(proxy.post(None, wait=1), 504, "UPSTREAM_TIMEOUT")

    def test_the_host_is_compared_without_its_port_whatever_the_settings(self):
        proxy = self.start("--set", "compare_headers=X-Other")
        first = proxy.post(host="a.test:80")
        self.assert_replay(proxy.post(host="A.test:8080"), first)
        for reply in proxy.post(host="b.test"), proxy.post(path="http://b.test/pay", host="a.test"):
            self.assertEqual((reply.status, reply.replayed), (422, False))
        self.assert_code(proxy.post(headers=[("Host", "b.test")]), 400, "INVALID_HOST")
        self.assertEqual(len(self.runs), 1)

    def test_the_proxys_death_leaves_the_outcome_unknown_until_an_operator_decides(self):
        proxy = self.start("--lease", "1s", store=None)
        self.addCleanup(proxy.send(wait=1).close)
        eventually(lambda: self.runs)
        proxy.kill()
        proxy = self.start("--lease", "1s", store=None)
        self.assert_code(proxy.settled(), *UNKNOWN)

        store = {"IDEM_STORE": "sqlite:idem.db", "IDEM_SECRET": Path(self.folder, "idem.db.secret").read_text().strip()}
        record = self.idem("list", "--state", "unknown", "--json", **store).stdout
        self.assertEqual(self.idem("resolve", record.split('"id":"')[1].split('"')[0], "--retry", **store).returncode, 0)
        self.assert_ran(proxy.settled(status=500), 500)
        self.assert_ran(proxy.settled())
        self.assertEqual([run["Idem-Takeover"] for run in self.runs], ["false", "true", "true"])

    def test_sigterm_finishes_requests_whether_or_not_their_clients_wait(self):
        proxy = self.start(store=None)
        idle, waiting, gone = proxy.connect(), proxy.send("a", wait=1), proxy.send("b", wait=1)
        idle.connect()
        self.addCleanup(idle.close)
        eventually(lambda: len(self.runs) == 2)
        gone.close()
        proxy.process.send_signal(signal.SIGTERM)
        eventually(lambda: "draining" in proxy.log.read_text())
        with self.assertRaises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", proxy.port))
        self.service.gate.set()
        self.assert_ran(first := Reply(waiting))
        self.assertEqual(proxy.process.wait(PATIENCE), 0)

        proxy = self.start(store=None)
        self.assert_replay(proxy.post("a"), first)
        self.assertTrue(proxy.post("b").replayed)

    def test_a_drain_that_runs_out_is_a_failure(self):
        proxy = self.start("--drain-timeout", "10ms")
        self.addCleanup(proxy.send(wait=1).close)
        eventually(lambda: self.runs)
        proxy.process.send_signal(signal.SIGTERM)
        self.assertEqual(proxy.process.wait(PATIENCE), 1)
        self.assertIn("(1 left)", proxy.log.read_text())

    def test_a_log_that_cannot_be_written_spoils_neither_a_key_nor_the_drain(self):
        path = str(self.folder / "late.sock")
        proxy = self.start(upstream=f"unix:{path}", caller=["--shared-caller"], stderr=subprocess.PIPE)
        proxy.process.stderr.close()
        self.assert_code(proxy.post(), 502, "UPSTREAM_UNREACHABLE")
        self.serve(UnixService(path))
        self.assert_ran(proxy.post())
        proxy.process.send_signal(signal.SIGTERM)
        self.assertEqual(proxy.process.wait(PATIENCE), 0)
