"""The same as `bcn tables`."""

import sys

from bcn.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["tables", *sys.argv[1:]]))
