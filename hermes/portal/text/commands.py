"""Write the Hermes commands that pages offer for pasting."""

import shlex


def hermes_command(profile: str, *words: str) -> str:
    """It always names the profile, since a bare `hermes` acts on whichever one is active."""
    return shlex.join(["hermes", "-p", profile, *words])
