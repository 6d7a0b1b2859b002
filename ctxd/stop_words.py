"""The English words that serve grammar, and so tell nothing of what a text is about."""

QUESTION_WORDS = frozenset(["what", "which", "who", "whom", "whose", "when", "where", "why", "how"])
_STOP_WORDS = """a about after again all also am an and any anything are as at be been before being besides between
    both but by can could did do does doing during each either else exactly far for from get gets got had has have
    he her here him his i if in into is it its itself just let many me might more most much must my now of on one
    onto or other our over own please s same shall she should since so some something still such t than that the
    their them themselves then there these they this those through to too until up upon us very was we were whether
    while will with would yet you your d ll m re ve"""
STOP_WORDS = QUESTION_WORDS | frozenset(_STOP_WORDS.split())
