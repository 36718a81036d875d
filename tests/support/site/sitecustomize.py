"""Python runs this at start-up in every process that a test starts, workers and ranks too."""

import os
import sys

sys.path.append(os.path.normpath(f"{__file__}/../../.."))

from support import planting

planting.start()
