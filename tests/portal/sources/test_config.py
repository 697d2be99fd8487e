from hermes.portal.sources.config import read_config
from tests.support import Case, Home

OWN = "model: {default: own, provider: custom}\ntimezone: Asia/Tokyo\ntoolsets: [a, b]\n"


class Managed(Case):
    def setUp(self):
        super().setUp()
        self.home.write("config.yaml", OWN)
        self.managed = Home(self.tmp / "managed")

    def config(self, folder=None):
        return read_config(self.context(), folder or self.home.path)

    def test_it_wins_key_by_key_and_replaces_a_list_whole(self):
        self.managed.write("config.yaml", "model: {provider: nous}\ntoolsets: [c]\n")
        config = self.config()
        self.assertEqual(config.get("model"), {"default": "own", "provider": "nous"})
        self.assertEqual((config.get("toolsets"), config.get("timezone")), (["c"], "Asia/Tokyo"))
        self.assertTrue(config.is_managed("model.provider"))
        self.assertFalse(config.is_managed("model.default"))

    def test_an_empty_section_changes_nothing(self):
        self.managed.write("config.yaml", "model:\n")
        self.assertEqual(self.config().get("model.default"), "own")

    def test_it_applies_when_the_own_file_is_broken_or_absent(self):
        self.managed.write("config.yaml", "timezone: UTC\n")
        self.home.write("config.yaml", "a: [")
        self.assertEqual(self.config().settings, {"timezone": "UTC"})
        self.assertEqual(self.config(self.home.profile("new").path).settings, {"timezone": "UTC"})

    def test_it_does_not_apply_to_a_copy_from_another_machine(self):
        self.managed.write("config.yaml", "timezone: UTC\n")
        other = Home(self.tmp / "laptop")
        other.write("config.yaml", OWN)
        self.home.write("portal/settings.toml", f"[homes.laptop]\npath='{other.path}'\ncopy=true\n")
        self.assertEqual(self.config(other.path).get("timezone"), "Asia/Tokyo")

    def test_a_broken_one_is_one_finding_and_the_own_settings_stay(self):
        self.managed.write("config.yaml", "model: [")
        self.home.profile("coder").write("config.yaml", OWN)
        self.assertEqual(self.config().get("model.default"), "own")
        [found] = self.portal().findings("source_unreadable")
        self.assertEqual(found["title"], "The managed config.yaml cannot be read")


class Encodings(Case):
    def test_only_utf8_is_in_force(self):
        for encoding, zone in (("utf-8-sig", "Asia/Tokyo"), ("cp1252", None), ("utf-16", None)):
            with self.subTest(encoding):
                self.home.write("config.yaml", f"# café\r\n{OWN}".encode(encoding))
                self.assertEqual(read_config(self.context(), self.home.path).get("timezone"), zone)

    def test_the_finding_says_what_hermes_does_without_the_file(self):
        self.home.write("config.yaml", OWN.encode("utf-16"))
        [found] = self.portal().findings("source_unreadable")
        self.assertEqual(found["values"]["severity"], "error")
        self.assertIn("not saved as UTF-8", str(found))
        self.assertIn("starts with its default settings", str(found))


class Releases(Case):
    def config(self, version, text):
        self.home.write("config.yaml", f"_config_version: {version}\n{text}")
        return read_config(self.context(), self.home.path)

    def test_a_key_given_twice_is_an_error_only_where_that_was_checked(self):
        for version, zone in ((33, "B"), (40, "B"), (50, None), (60, "B")):
            config = self.config(version, "timezone: A\ntimezone: B\n")
            self.assertEqual((config.get("timezone"), bool(config.problem)), (zone, not zone))

    def test_a_bare_y(self):
        self.assertEqual(
            [self.config(version, "a: y").get("a") for version in (33, 50)], ["y", True]
        )

    def test_the_finding_names_the_copy_that_holds_and_does_not_open_it(self):
        self.config(50, "a: [")
        for day in (1, 2):
            self.home.write(f"backups/config/config.yaml.good.2026010{day}-000000", "model: quokka")
        [found] = self.portal().findings("source_unreadable")
        self.assertIn("config.yaml.good.20260102-000000", str(found))
        self.assertNotIn("quokka", self.portal().text("/agents/default.json"))
