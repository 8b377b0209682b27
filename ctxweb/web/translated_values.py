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
    phrase("served model"),
    phrase("agent's own limit"),
)
TAKEOVER = phrase("not connected"), phrase("pending restart"), phrase("active"), phrase("cut off")
FATES = phrase("sent"), phrase("pruned"), phrase("folded"), phrase("earlier"), phrase("rewound")
MORE_FATES = phrase("replaced"), phrase("trimmed")
SYSTEM_ERRORS = (
    phrase("Connection refused"),
    phrase("Connection reset by peer"),
    phrase("Connection timed out"),
    phrase("Network is unreachable"),
    phrase("No route to host"),
    phrase("Cannot assign requested address"),
    phrase("Permission denied"),
    phrase("No such file or directory"),
    phrase("refused"),
)
TLS_ERRORS = (
    phrase("certificate has expired"),
    phrase("self-signed certificate"),
    phrase("self-signed certificate in certificate chain"),
    phrase("unable to get local issuer certificate"),
    phrase("not trusted"),
)
CHART_RULES = (phrase("window"),)
CHECKPOINT_PARTS = (
    phrase("Summary"),
    phrase("The Agent's Summary"),
    phrase("Conclusions"),
    phrase("Changed Instructions"),
    phrase("Changed Instructions"),
    phrase("Pinned Notes"),
    phrase("Steps Since the Summary"),
    phrase("User Messages"),
    phrase("Plan"),
    phrase("Skills in Use"),
    phrase("Working Files"),
    phrase("Keyword Index"),
)
