"""`python -m clipaug`, the same as the `clipaug` command."""

import sys

from clipaug.tools.cli import main

if __name__ == "__main__":
    sys.exit(main())
