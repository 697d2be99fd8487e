import os
import stat
import unittest

from tests.support import Case

URL = "/agents/default.json"


class Permissions(Case):
    def settings(self, config):
        self.home.write("config.yaml", config)
        return self.portal().by_id(URL, "permissions")

    def test_a_home_on_the_defaults_has_nothing_marked(self):
        self.home.write("config.yaml", "approvals:\nsecurity: {redact_secrets: null}\n")
        portal = self.portal()
        self.assertEqual({e["status"] for e in portal.records(URL, "permissions")}, {"default"})
        self.assertEqual(portal.findings("permissions_loose"), [])

    def test_only_what_is_laxer_than_the_default_is_marked(self):
        for config, marked in (
            ("approvals: {mode: off}", "approvals.mode"),
            ("approvals: {mode: ' OFF '}", "approvals.mode"),
            ("approvals: {mode: never}", ""),
            ("approvals: {cron_mode: Approve}", "approvals.cron_mode"),
            ("approvals: {cron_mode: off}", ""),  # false, which Hermes reads as deny
            ("approvals: {deny: [rm]}\nmemory: {write_approval: true}", ""),
            ("command_allowlist: [recursive delete]", "command_allowlist"),
            ("security: {redact_secrets: enabled}", "security.redact_secrets"),
            ("security: {tirith_enabled: 'false'}", ""),
            ("skills: {inline_shell: 'false'}", "skills.inline_shell"),
            ("hooks_auto_accept: 'no'", ""),
            ("terminal: {backend: docker}", ""),
            ("platform_toolsets: {webhook: [web, terminal]}", "platform_toolsets.webhook"),
            ("platform_toolsets: {webhook: [web], slack: [terminal]}", ""),
            ("GATEWAY_ALLOW_ALL_USERS: true", "GATEWAY_ALLOW_ALL_USERS"),
            ("telegram: {allow_from: '1, *'}", "telegram.allow_from"),
            ("platforms: {sms: {extra: {allow_from: ['*']}}}", "platforms.sms.allow_from"),
            ("telegram: {allow_from: [1, 2]}", ""),
            ("approvals: {unattended_mode: allow}", "approvals.unattended_mode"),
            ("approvals: {single_query_mode: approve}", "approvals.single_query_mode"),
            ("gateway: {allow_all_users: true}", "gateway.allow_all_users"),
            ("allow_all_users: false\ngateway: {allow_all_users: true}", ""),
        ):
            with self.subTest(config):
                risky = [key for key, each in self.settings(config).items() if each["risky"]]
                self.assertEqual(risky, marked.split())

    def test_each_release_has_its_own_guards(self):
        config = "allow_all_users: true\nterminal: {backend: vercel_sandbox}"
        for release, has_tirith in (("0.19", True), ("0.22", False)):
            self.home.written_by(release)
            settings = self.settings(config)
            self.assertEqual("security.tirith_enabled" in settings, has_tirith)
            self.assertEqual("allow_all_users" in settings, not has_tirith)
            self.assertIs(settings["terminal.backend"]["risky"], False)

    def test_a_webhook_shows_its_host_and_events_and_no_secret(self):
        self.home.written_by("0.22")
        hook = (
            "{url: 'https://x.example/quokka?k=quokka', events: [post_tool_call], secret: quokka}"
        )
        settings = self.settings(f"hooks: {{outbound: [{hook}]}}")
        self.assertEqual(settings["hooks"]["value"], ["Webhook for post_tool_call to x.example"])
        portal = self.portal()
        self.assertNotIn("quokka", portal.text(URL))
        self.assertEqual(portal.registry["agents"].search("quokka"), [])

    def test_a_laxer_setting_comes_first_and_is_a_notice(self):
        settings = self.settings("hooks_auto_accept: yes\nterminal: {backend: ssh}")
        self.assertEqual(list(settings)[:2], ["hooks_auto_accept", "terminal.backend"])
        self.assertEqual(
            settings["hooks_auto_accept"], {"value": "on", "default": "off", "risky": True}
        )
        (found,) = self.portal().findings("permissions_loose")
        self.assertEqual(found["values"]["severity"], "info")

    def test_a_value_that_is_not_understood_is_unknown(self):
        settings = self.settings("terminal: {backend: dokcer}\ncommand_allowlist: {a: b}")
        unknown = [key for key, each in settings.items() if each["risky"] is None]
        self.assertEqual(unknown, ["terminal.backend", "command_allowlist"])

    def test_an_unreadable_config_shows_no_defaults(self):
        self.home.write("config.yaml", "approvals: [")
        self.assertIsNone(self.portal().collection(URL, "permissions")["count"]["value"])

    def test_the_sudo_password_is_not_shown(self):
        settings = self.settings("terminal: {sudo_password: plain words}")
        self.assertEqual(settings["terminal.sudo_password"]["value"], "set")
        self.assertNotIn("plain words", self.portal().text("/attention.json"))


@unittest.skipIf(os.name == "nt", "Windows has no such modes")
class CredentialModes(Case):
    def setUp(self):
        super().setUp()
        if not all(each.stat().st_mode & stat.S_IXOTH for each in self.tmp.parents):
            self.skipTest("the temporary folder is private")
        self.tmp.chmod(0o711)

    def write(self, name, mode, text="KEY=1"):
        path = self.home.write(name, text)
        path.chmod(mode)
        for folder in path.relative_to(self.home.path).parents:
            (self.home.path / folder).chmod(0o755)
        return path

    def commands(self):
        return [e["values"]["command"] for e in self.portal().findings("credentials_readable")]

    def test_readable_keys_are_one_warning(self):
        names = (".env", "mcp-tokens/a.json", "state-snapshots/20260101-000000/auth.json")
        paths = [str(self.write(name, 0o644)) for name in names]
        self.write("auth.json", 0o600)
        self.write(".env.example", 0o644)
        self.write(".envrc", 0o644, "")
        self.assertEqual(self.commands(), [" ".join(["chmod 600", *paths])])

    def test_a_private_folder_above_protects_them(self):
        self.write(".env", 0o644)
        self.tmp.chmod(0o700)
        self.assertEqual(self.commands(), [])
