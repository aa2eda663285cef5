"""Starting the proxy: flags, the environment, the file and its routes."""

import json
import re
import urllib.request
from pathlib import Path

from support import Case

ROUTES = """
dialect = "conflict"

[[route]]
path = "/refunds/{refundId}"
methods = ["post"]
require_key = true
ignore_fields = ["/note"]

[[route]]
path = "/admin/{*rest}"
require_key = true

[[route]]
path = "/hooks"
shared_caller = true
webhook_field = "id"
"""


class Routes(Case):
    def test_a_route_has_its_own_settings_over_the_defaults(self):
        proxy = self.start(config="\ufeff" + ROUTES.replace("\n", "\r\n"))
        first = proxy.post("k", "/refunds/1", b'{"a":1,"note":1}')
        self.assert_replay(proxy.post("k", "/refunds/1", b'{"a":1,"note":2}'), first)
        self.assertEqual(proxy.post("k", "/refunds/2", b'{"a":1}').json["code"], "IDEMPOTENCY_KEY_CONFLICT")
        self.assert_ran(proxy.post(None, "/refunds/1", method="DELETE"))

    def test_no_spelling_of_a_path_escapes_its_route(self):
        proxy = self.start(config=ROUTES)
        first = proxy.post("k", "/refunds/1")
        self.assert_replay(proxy.post("k", "/%72efunds/1"), first)
        spellings = ["/%72efunds/2", "//refunds/1/", "/x/../refunds/./1", "/x/%2e%2E/refunds/1", "/Refunds;v=1/1"]
        for path in *spellings, "/refunds%2F1", "/refunds/a%2Fb":
            self.assertEqual((proxy.post(None, path).status, proxy.post("k", path).status), (400, 409), path)
        self.assertEqual(len(self.runs), 1)

    def test_keys_are_scoped_to_the_path_where_no_template_names_one_endpoint(self):
        proxy = self.start(config=ROUTES)
        for path in "/admin/a", "/admin/b", "/other/a", "/other/b":
            first = proxy.post("k", path)
            self.assert_ran(first)
            self.assert_replay(proxy.post("k", path), first)

    def test_a_webhook_needs_no_caller_and_runs_until_it_succeeds(self):
        proxy = self.start(config=ROUTES)
        self.assert_ran(proxy.post(None, "/hooks", b'{"id":7}', user="nobody", status=409), 409)
        first = proxy.post(None, "/hooks", b'{"id":7}', user="nobody")
        self.assert_replay(proxy.post(None, "/hooks", b'{"id":7,"try":3}', user="nobody"), first)
        self.assertEqual((len(self.runs), self.service.questions), (2, []))


class Starting(Case):
    def check(self, text, encoding="utf-8"):
        Path(self.folder, "idem.toml").write_bytes(text.encode(encoding))
        return self.idem("proxy", "--config", "idem.toml", "--check")

    def test_the_manuals_file_is_valid_and_checking_it_creates_nothing(self):
        manual = Path(__file__).parents[3].joinpath("docs/proxy.md").read_text()
        checked = self.check(re.search("```toml\n(.*?)```", manual, re.DOTALL)[1])
        self.assertEqual((checked.returncode, checked.stderr), (0, ""))
        self.assertEqual([file.name for file in self.folder.iterdir()], ["idem.toml"])

    def test_an_error_in_the_file_names_its_line(self):
        route = '[[route]]\npath = "/a/{id}"\n'
        mistakes = ["lease = 5", 'lease = "0s"', 'dialect = "latin"', 'listen = "8080"', "upstreem = 1", "= 1"]
        mistakes += ['upstream = "http://a.test/api"', 'upstream_timeout = "soon"', 'route = "/a"', "[[route]]"]
        mistakes += ['key_header = "Idem-Key"', route + 'webhook_header = "idem_id"']
        mistakes += [route + it for it in ('retention = "1"', "requir_key = true", 'methods = ["GET"]', 'lease = "1s"')]
        mistakes += [f'{route}[[route]]\npath = "{it}"' for it in ("/a/{id}", "/a/{other}", "a", "/b/:id", "/b/{")]
        for mistake in mistakes:
            text = f"\ufeff# caf\xe9\n\n{mistake}".replace("\n", "\r\n")
            checked = self.check(text)
            self.assertEqual(checked.returncode, 1, mistake)
            self.assertIn(f"idem.toml, line {len(text.splitlines())}: ", checked.stderr, mistake)
        self.assertIn("not UTF-8", self.check("lease = '1s'", "utf-16").stderr)

    def test_a_store_of_no_known_kind_fails_the_check(self):
        stores = {"postgress://db/shop": 1, "idem.db": 1, "memory:": 0, "redis://127.0.0.1:1": 0}
        for store, status in stores.items():
            checked = self.check(f'upstream = "{self.upstream}"\nshared_caller = true\nstore = "{store}"')
            self.assertEqual((checked.returncode, "sqlite:PATH" in checked.stderr), (status, status == 1), store)

    def test_a_duration_that_is_too_long_is_a_wrong_call(self):
        for flag in "proxy --lease", "proxy --upstream-timeout", "proxy --drain-timeout", "list --older-than":
            refused = self.idem(*flag.split(), "18446744073709551615s 1000ms")
            self.assertEqual(refused.returncode, 2, refused.stderr)

    def test_an_error_never_quotes_a_secret(self):
        for line in 'secret = "hunter2', 'secret = "hunter2"', 'auth_url = "http://u:hunter2@a.test/"':
            checked = self.check(f'upstream = "{self.upstream}"\nshared_caller = true\n{line}')
            self.assertEqual((checked.returncode, "hunter2" in checked.stderr), (1, False), checked.stderr)

    def test_it_refuses_to_start_without_one_sound_way_to_know_the_caller(self):
        ways = [[], ["--auth-url", "/whoami"], ["--shared-caller", "--caller-header", "X-User"]]
        for flags in *ways, ["--caller-header", "Authorization"], ["--caller-header", "Idem-User"]:
            refused = self.idem("proxy", "--listen", "127.0.0.1:0", "--upstream", self.upstream, *flags)
            self.assertEqual((refused.returncode, "caller" in refused.stderr), (1, True), refused.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_flags_outrank_the_environment_which_outranks_the_file(self):
        config = f'key_header = "File"\nupstream = "http://127.0.0.1:{self.unused_port()}"'
        variable = {"IDEM_KEY_HEADER": "Variable"}
        for flags, environment, name in ([], {}, "File"), ([], variable, "Variable"), (["--set", "key_header=Flag"], variable, "Flag"):
            proxy = self.start(*flags, config=config, **environment)
            first = proxy.post(None, headers=[(name, "k")])
            self.assert_replay(proxy.post(None, headers=[(name, "k")]), first)

    def test_its_own_secret_is_private_and_is_never_replaced(self):
        self.start(store=None).kill()
        secret = self.folder / "idem.db.secret"
        self.assertEqual(secret.stat().st_mode & 0o777, 0o600)
        secret.unlink()
        refused = self.idem("proxy", "--listen", "127.0.0.1:0", "--upstream", self.upstream, "--shared-caller")
        self.assertEqual((refused.returncode, "restore" in refused.stderr, secret.exists()), (1, True, False))

    def test_health_and_metrics_have_their_own_port_and_logs_can_be_json(self):
        proxy = self.start("--metrics-listen", "127.0.0.1:0", "--json")
        port = proxy.announced_port()
        proxy.post(hang_up=1)
        self.assertEqual(proxy.post(None, "/metrics", method="GET").json["path"], "/metrics")
        pages = {}
        for page in "health", "ready", "metrics":
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/{page}") as response:
                pages[page] = response.read().decode()
        self.assertEqual((pages["health"], pages["ready"]), ("ok\n", "ok\n"))
        self.assertIn('idem_proxy_failures_total{code="UPSTREAM_NO_ANSWER"} 1', pages["metrics"])
        self.assertIn("idem_operations_total{", pages["metrics"])
        messages = [json.loads(line)["fields"]["message"] for line in proxy.log.read_text().splitlines()]
        self.assertIn("a request got no answer", messages)
