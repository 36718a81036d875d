"""The frame of a page that needs no network."""
