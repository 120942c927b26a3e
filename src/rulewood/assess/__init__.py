"""Is this table fit to learn from, and how good is a model of it?"""
