import errno
import json
import signal
import subprocess
import sys
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from hermes.portal import state
from hermes.portal.state import MAX_FAVORITES, Favorite, Favorites, Full, NewerVersion
from tests.support import PROJECT, Case, fingerprint
from tests.unprivileged import read_only

PORTAL = """
import os, signal, sys, time
from pathlib import Path
from hermes.portal.sources.files import Files
from hermes.portal.sources.home import Home
from hermes.portal import state
state.LOCK_WAIT_SECONDS = 120
path = Path(sys.argv[1])
favorites = state.Favorites(path, Files(Home(path.parent)), time.time)
def star(name):
    favorites.change(state.Favorite("memory", name), True)
"""
# One child for each call that a write makes into the system's files, killed just before it.
KILLED_AT_EVERY_STEP = """
original = path.read_bytes()
for step in range(999):
    path.write_bytes(original)
    if not (child := os.fork()):
        def watch(frame, event, call, left=iter(range(step, -1, -1))):
            if event == "c_call" and call.__name__ in STEPS and not next(left):
                os.kill(os.getpid(), signal.SIGKILL)
        STEPS = "open flock unlink write flush fsync rename replace close".split()
        sys.setprofile(watch)
        star("new")
        os._exit(0)
    killed = os.waitpid(child, 0)[1]
    saved = favorites.read()
    print(killed, saved.error, *(each.id for each in saved.favorites))
    if not killed:
        break
"""
needs_posix = unittest.skipIf(sys.platform == "win32", "it needs fork and resource limits")


class StateCase(Case):
    def setUp(self):
        super().setUp()
        self.path = self.home.path / "portal/state.json"
        self.favorites = Favorites(self.path, self.context().files, time.time)

    def star(self, name, star=True, **more):
        return self.favorites.change(Favorite("memory", name, **more), star)

    def ids(self):
        return [each.id for each in self.favorites.read().favorites]

    def put(self, content):
        self.home.write("portal/state.json", content)

    def names(self):
        return sorted(each.name for each in self.path.parent.iterdir())

    def other_portal(self, script):
        command = [sys.executable, "-c", PORTAL + script, self.path]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self.enterContext(subprocess.Popen(command, cwd=PROJECT, text=True, **pipes))


class Starring(StateCase):
    def test_reading_creates_nothing(self):
        self.assertEqual((self.ids(), self.favorites.read().error), ([], ""))
        self.assertEqual(self.favorites.why_not_writable(), "")
        self.assertEqual(fingerprint(self.home.path), {})

    def test_star_flip_and_unstar(self):
        steps = (("a", True), ("a", True), ("b", None), ("c", None), ("a", None), ("b", False))
        self.assertEqual([self.star(*each)[0] for each in steps], [True] * 4 + [False] * 2)
        self.assertEqual(self.ids(), ["c"])

    def test_one_id_in_two_profiles_is_two_favourites(self):
        self.star("a", profile="coder")
        self.star("a", profile="work")
        self.star("a", False, profile="coder")
        self.assertEqual([each.profile for each in self.favorites.read().favorites], ["work"])

    def test_what_this_version_does_not_understand_survives_a_write(self):
        entries = [None, {"domain": "cron", "id": "a", "title": None, "colour": "red"}]
        self.put("\ufeff" + json.dumps({"version": 1, "favorites": entries, "theme": "x"}))
        self.star("b")
        document = json.loads(self.path.read_text())
        self.assertEqual((document["favorites"][:2], document["theme"]), (entries, "x"))
        self.assertEqual(self.ids(), ["a", "b"])

    def test_a_full_list_refuses_one_more_until_one_goes(self):
        entries = [{"domain": "memory", "id": str(n)} for n in range(MAX_FAVORITES)]
        self.put({"version": 1, "favorites": entries})
        self.assertRaisesRegex(Full, "already 200", self.star, "a")
        self.star("0", False)
        self.assertTrue(self.star("a")[0])


class NothingIsLost(StateCase):
    def test_a_corrupt_file_is_kept_aside(self):
        for content in (b'{"version": 1, "favo', b"", b"[]", b'{"version": 1, "favorites": 3}'):
            self.put(content)
            self.assertIn(str(self.path), self.favorites.read().error)
            note = self.star("a")[2]
            (aside,) = self.path.parent.glob("*.corrupt-*")
            self.assertEqual((aside.read_bytes(), self.ids()), (content, ["a"]))
            self.assertIn(str(aside), note)
            aside.unlink()

    def test_a_newer_file_is_left_as_it_is(self):
        self.put('{"version": 2}')
        self.assertRaisesRegex(NewerVersion, "version 2; upgrade", self.star, "a")
        self.assertEqual(self.path.read_text(), '{"version": 2}')

    def test_a_folder_given_by_mistake_is_not_set_aside(self):
        kept = self.home.write("portal/state.json/letter.txt", "Dear")
        self.assertRaisesRegex(OSError, "not a regular file", self.star, "a")
        self.assertTrue(kept.exists())

    def test_a_good_file_that_cannot_be_opened_just_now_is_not_set_aside(self):
        self.star("a")
        exhausted = OSError(errno.EMFILE, "Too many open files")
        with mock.patch.object(type(self.context().files), "open", side_effect=exhausted):
            self.assertRaisesRegex(OSError, "too many open files", self.star, "b")
        self.assertEqual(self.ids(), ["a"])

    def test_a_read_only_folder_says_so_and_still_shows_its_stars(self):
        self.star("a")
        with read_only(self.tmp):
            self.assertEqual(self.favorites.why_not_writable(), f"{self.path.parent} is read-only")
            self.assertRaises(PermissionError, self.star, "b")
            self.assertEqual(self.ids(), ["a"])

    @needs_posix
    def test_being_killed_at_any_step_leaves_the_old_file_or_the_new(self):
        self.star("old")
        said = self.other_portal(KILLED_AT_EVERY_STEP).communicate()[0].splitlines()
        killed = signal.SIGKILL.value
        self.assertEqual(set(said), {f"{killed}  old", f"{killed}  old new", "0  old new"})
        self.assertGreater(len(said), 6)
        self.assertEqual(self.names(), ["state.json", "state.json.lock"])

    @needs_posix
    def test_a_write_that_runs_out_of_room_changes_nothing(self):
        self.star("old")
        script = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))\n"
        script += "try: star('new')\nexcept OSError as error: print(error.errno)"
        self.assertEqual(self.other_portal(script).communicate()[0], f"{errno.EFBIG}\n")
        self.assertEqual((self.ids(), self.names()), (["old"], ["state.json", "state.json.lock"]))

    def test_a_disk_that_turns_out_full_at_the_end_leaves_even_a_corrupt_file(self):
        self.put("{")
        with mock.patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            self.assertRaisesRegex(OSError, "No space", self.star, "a")
        self.assertEqual(self.path.read_text(), "{")
        self.assertEqual(self.names(), ["state.json", "state.json.lock"])

    def test_a_star_is_saved_while_pages_read_the_file(self):
        stop = threading.Event()

        def read():
            while not stop.wait(0.001):
                self.favorites.read()

        with ThreadPoolExecutor() as pool:
            pool.submit(read)
            try:
                for number in range(40):
                    self.star(str(number))
            finally:
                stop.set()
        self.assertEqual(len(self.ids()), 40)

    def test_two_portals_on_one_file_lose_no_star(self):
        script = "print(flush=True); name = input()\nfor n in range(25): star(f'{name}{n}')"
        portals = {name: self.other_portal(script) for name in "ab"}
        for portal in portals.values():
            portal.stdout.readline()
        for name, portal in portals.items():
            print(name, file=portal.stdin, flush=True)
        self.assertEqual([portal.wait() for portal in portals.values()], [0, 0])
        self.assertCountEqual(self.ids(), [f"{name}{n}" for name in "ab" for n in range(25)])

    def test_a_portal_that_hangs_in_a_write_is_named_and_its_death_frees_the_file(self):
        other = self.other_portal("os.fsync = lambda _: (print(flush=True), input())\nstar('a')")
        other.stdout.readline()
        with mock.patch.object(state, "LOCK_WAIT_SECONDS", 0.01):
            self.assertRaisesRegex(TimeoutError, "another portal holds", self.star, "b")
        other.kill()
        other.wait()
        self.star("b")
        self.assertEqual((self.ids(), self.names()), (["b"], ["state.json", "state.json.lock"]))
