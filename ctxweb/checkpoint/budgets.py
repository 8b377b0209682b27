"""How many tokens a checkpoint's parts may take."""

LARGEST_ROOM = 200_000  # what the work in hand needs does not grow with the window
# Shares of the room.
PLAN, SKILLS, FILES, INDEX = 0.025, 0.08, 0.15, 0.04
SPARED = 0.2  # of the tail's skills and files, which are not pruned
CONCLUSIONS, STEPS = 0.0125, 0.0125
SPARED_FILES = 8_000  # tokens; what is pruned of others can still be among the working files
SMALLEST_INDEX = 300  # tokens
OF_THE_FOLDED = 0.7  # the most that a checkpoint grows by, so that every fold frees something
USUAL_GROWTH = 0.15
SUMMARY_AND_WORDS = 3_000  # tokens, as a rule


def of(share: float, room: int) -> int:
    return round(share * min(room, LARGEST_ROOM))


def most(room: int) -> int:
    """The size of a checkpoint that is full, and holds no skills."""
    return of(FILES + INDEX, room) + min(SUMMARY_AND_WORDS, room // 20)


def allowed(before: int, folded: int) -> int:
    return before + round(OF_THE_FOLDED * folded)


def expected(room: int, before: int, folded: int) -> int:
    """Even the first checkpoint has a summary and the person's words."""
    start = before or min(SUMMARY_AND_WORDS, room // 20, folded)
    return max(before, min(most(room), start + round(USUAL_GROWTH * folded)))
