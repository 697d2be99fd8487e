"""Print a text as given, in capitals and reversed, with its length."""

import argparse
import sys


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="example_skill", description=__doc__)
    parser.add_argument("--input", required=True, help="the text to work on")
    if len(words) == 2 and words[0] == "--input":
        words = ["=".join(words)]  # argparse would take a text such as "-x" for a flag
    text = parser.parse_args(words).input
    print(f"input: {text}")
    print(f"upper: {text.upper()}")
    print(f"reversed: {text[::-1]}")
    print(f"length: {len(text)}")


if __name__ == "__main__":
    main(sys.argv[1:])
