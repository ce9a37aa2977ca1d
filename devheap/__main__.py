import sys

from devheap.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
