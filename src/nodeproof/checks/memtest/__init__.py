"""Does the memory hold its data?"""
