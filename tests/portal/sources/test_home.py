from hermes.portal.sources.home import resolve_home
from tests.support import Case, Home


class Resolving(Case):
    def setUp(self):
        super().setUp()
        self.usual = Home(self.tmp / "nobody/.hermes")
        self.usual.profile("coder")

    def resolve(self, given=None, platform="linux", **env):
        home = resolve_home(given, self.env | env, platform)
        return home.root, home.named_profile

    def test_the_flag_wins_over_the_variable_and_that_over_the_default(self):
        self.assertEqual(self.resolve(self.tmp / "a", HERMES_HOME="/opt/data")[0], self.tmp / "a")
        self.assertEqual(self.resolve(HERMES_HOME=str(self.home.path))[0], self.home.path)
        self.assertEqual(self.resolve(HERMES_HOME="  "), (self.usual.path, "default"))
        self.assertEqual(self.resolve(platform="darwin")[0], self.usual.path)

    def test_a_profile_path_names_its_root_and_itself(self):
        path = self.home.profile("work").path
        self.assertEqual(self.resolve(f"{path}/"), (self.home.path, "work"))
        self.assertEqual(self.resolve(HERMES_HOME=str(path)), (self.home.path, "work"))

    def test_a_mistyped_profile_is_not_taken_for_its_root(self):
        home = resolve_home(self.usual.path / "profiles/codr", self.env)
        self.assertEqual((home.found, home.tried), (False, (self.usual.path / "profiles/codr",)))

    def test_a_folder_inside_the_default_means_it_unless_a_copy_is_pointed_at(self):
        copy = self.usual.write("copies/old/config.yaml", "").parent
        self.assertEqual(self.resolve(HERMES_HOME=str(copy))[0], self.usual.path)
        self.assertEqual(self.resolve(copy)[0], copy)

    def test_windows_prefers_local_app_data_and_falls_back_to_the_old_place(self):
        windows = {"platform": "win32", "LOCALAPPDATA": str(self.tmp / "Local")}
        self.assertEqual(self.resolve(**windows)[0], self.usual.path)
        Home(self.tmp / "Local/hermes").write("config.yaml", "")
        self.assertEqual(self.resolve(**windows)[0], self.tmp / "Local/hermes")

    def test_profiles_are_well_named_folders_without_a_tombstone(self):
        for name in ("zed", "a_1", "default", "Upper", "-dash", "gone", "x" * 65):
            self.home.profile(name)
        self.home.write("profiles/.deleted/gone", "")
        self.home.write("profiles/a-file", "")
        (self.home.path / "profiles/loop").symlink_to("loop")
        self.assertEqual(
            [each.name for each in self.context().profiles()], ["default", "a_1", "zed"]
        )
