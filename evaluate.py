"""The same as `bcn evaluate`."""

import sys

from bcn.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
