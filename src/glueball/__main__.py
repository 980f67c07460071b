"""`python -m glueball`."""

import sys

from glueball.cli import main

sys.exit(main())
