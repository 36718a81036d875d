"""Pages that need no network: one for a node, and one for a fleet."""

from nodeproof.render.html.fleet import fleet_page
from nodeproof.render.html.node import node_page

__all__ = ["fleet_page", "node_page"]
