"""Does the node stay right when it is hot?"""
