"""One folder for each check. A check records facts; it neither prints nor gives a verdict."""
