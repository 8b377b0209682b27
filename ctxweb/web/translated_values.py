"""Values that the pages show as words, through the `translated` filter.

They are named in packages that know nothing of translation, so `make messages` finds them here.
"""

from ctxweb.core.phrases import phrase

LAWS = phrase("gentle"), phrase("standard"), phrase("consolidating"), phrase("maximum")
CHANNELS = phrase("tool"), phrase("skill"), phrase("section"), phrase("group")
OWN_GROUPS = phrase("Built-in tools"), phrase("Skills"), phrase("System prompt")
PRESETS = phrase("Default"), phrase("Economy")
WINDOW_SOURCES = (
    phrase("settings"),
    phrase("overflow error"),
    phrase("model list"),
    phrase("catalog"),
    phrase("agent's own limit"),
)
TAKEOVER = phrase("not connected"), phrase("pending restart"), phrase("active"), phrase("cut off")
FATES = phrase("sent"), phrase("pruned"), phrase("folded"), phrase("earlier"), phrase("rewound")
FATES_OF_RESULTS = (phrase("replaced"),)
CHART_RULES = (phrase("window"),)
CHECKPOINT_PARTS = (
    phrase("Summary"),
    phrase("The Agent's Summary"),
    phrase("Conclusions"),
    phrase("Pinned Notes"),
    phrase("Steps Since the Summary"),
    phrase("User Messages"),
    phrase("Plan"),
    phrase("Skills in Use"),
    phrase("Working Files"),
    phrase("Keyword Index"),
)
