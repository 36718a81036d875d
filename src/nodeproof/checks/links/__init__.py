"""Do the links move data intact, and at their rate?"""
