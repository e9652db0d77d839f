"""The same as `bcn train`."""

import sys

from bcn.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
