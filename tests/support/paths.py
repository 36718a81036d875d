"""Where the tests find their data."""

import os
from pathlib import Path

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
# On PYTHONPATH, it brings our sitecustomize into a process.
SITE = TESTS / "support" / "site"
DATA = TESTS / "data"
# A standard check of a sound H100.
RECORDED = DATA / "h100-standard.json"
# Other people's data, which we may not ship. Tests that read it are marked `peer_data`.
PEER_DATA = Path(os.environ.get("NODEPROOF_TEST_DATA") or ROOT.parent / "shared" / "data")
FIELD = PEER_DATA / "field"
