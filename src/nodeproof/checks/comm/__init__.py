"""Do ranks reach each other, and how fast?"""
