"""Is an answer optimal, and if not, why?"""
