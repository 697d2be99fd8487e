from hermes.portal.sources.release import release_of
from tests.support import Case


class Signs(Case):
    def release(self):
        context = self.context()
        found = release_of(context, context.profiles()[0])
        return found.name, found.has_new_rules, found.is_checked

    def test_the_newest_sign_wins(self):
        self.assertEqual(self.release(), ("unknown", None, False))
        self.home.written_by("0.19")
        self.assertEqual(self.release(), ("0.19", False, True))
        self.home.write("config.yaml", "_config_version: 40")
        self.assertEqual(self.release(), ("between 0.19 and 0.22", None, False))
        self.home.write("gateway_state.json", {"code_version": "0.22.2.post1"})
        self.assertEqual(self.release(), ("0.22.2.post1", True, True))
        self.home.sql("UPDATE schema_version SET version = 32")
        self.assertEqual(self.release(), ("after 0.22", True, False))

    def test_a_sign_that_says_nothing_is_passed_over(self):
        self.home.write("config.yaml", "_config_version: 12")
        for state in ({"code_version": None}, {"code_version": "unknown"}, "{", []):
            self.home.write("gateway_state.json", state)
            self.assertEqual(self.release(), ("before 0.19", False, False))
