import unittest

from hermes.portal.text.urls import HIDDEN, Distance, distance, origin, shown_endpoint
from tests.fuzzing import assert_linear, mixtures, naming

PIECES = (
    "http://",
    "://",
    "/",
    ":",
    "@",
    "?",
    "#",
    "[",
    "]",
    "::1",
    ".",
    "v1",
    "host",
    "80",
    "${A}",
)


class Showing(unittest.TestCase):
    def test_a_login_a_query_and_an_unknown_path_are_left_out(self):
        for address, shown in {
            "http://127.0.0.1:11434/v1/": "http://127.0.0.1:11434/v1",
            "https://ann:hunter2@llm.example/api/v1": "https://llm.example/api/v1",
            "https://llm.example/v1?key=hunter2#hunter2": "https://llm.example/v1",
            "https://llm.example/v1/hunter2/openai": "https://llm.example/v1/…",
            "localhost:8080": "localhost:8080",
            "${LLM_URL}": "${LLM_URL}",
            "": "",
        }.items():
            self.assertEqual(shown_endpoint(address), shown)

    def test_what_may_be_a_key_is_not_taken_for_a_host(self):
        for address in ("hunter2", "https://ann:12/ter2@llm.example", "http://[oops"):
            self.assertEqual(shown_endpoint(address), HIDDEN)

    def test_a_torn_password_is_hidden_when_the_user_name_has_a_dot(self):
        self.assertEqual(shown_endpoint("https://ann.lee:1234#5@llm.example/v1"), HIDDEN)

    def test_an_at_sign_in_an_ordinary_path_is_no_login(self):
        self.assertEqual(shown_endpoint("https://ai.example/v1/@cf/m"), "https://ai.example/v1/…")

    def test_the_origin_ignores_case_login_and_path(self):
        self.assertEqual(origin("https://a:b@LLM.example:8443/v1"), "llm.example:8443")


class Distances(unittest.TestCase):
    def test_hosts(self):
        for far, hosts in {
            Distance.MACHINE: "LocalHost:1 127.0.0.2 [::1]:80 0.0.0.0 host.docker.internal",
            Distance.NETWORK: "192.168.1.9:11434 gpubox nas.local 100.64.0.7",
            Distance.INTERNET: "8.8.8.8 localhost.example 127.0.0.1.example localhost@a.example",
            None: "${HOST}:80",
        }.items():
            for host in hosts.split():
                self.assertIs(distance(f"http://{host}/v1"), far, host)


class Properties(unittest.TestCase):
    def test_nothing_raises_and_no_login_or_query_is_shown(self):
        for text in mixtures(PIECES):
            with naming(text):
                distance(text), origin(text)
                self.assertNotIn("<", shown_endpoint(f"{text}<b>"))
                for address in (f"http://a:hunter2{text}@b.example", f"http://b{text}?k=hunter2"):
                    self.assertNotIn("hunter2", shown_endpoint(address))

    def test_time_is_linear(self):
        setup = "from hermes.portal.text.urls import distance, shown_endpoint"
        shapes = [("http://", each, "!") for each in ("a.", "${a}", ":1", "/v1", "@")]
        assert_linear(setup, "shown_endpoint(text), distance(text)", shapes)
