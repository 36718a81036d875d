"""Does the node compute real work right, and how fast?"""
