from django.urls import include, path

from ctxweb.web import converters  # noqa: F401
from ctxweb.web.sessions import (
    checkpoints,
    compaction,
    conversation,
    gate,
    handover,
    listing,
    new,
    retention,
)

of_one_session = [
    path("compact", compaction.compact, name="compact"),
    path("checkpoints", checkpoints.show, name="checkpoints"),
    path("checkpoints/<int:pk>", checkpoints.show, name="checkpoint"),
    path("checkpoints/<int:pk>/handoff", handover.download),
    path("handoff", handover.download, name="handoff"),
    path("continue", handover.offer, name="continue"),
    path("checkpoints/<int:pk>/redo", checkpoints.redo, name="redo"),
    path("undo", checkpoints.undo, name="undo"),
    path("notes", checkpoints.pin, name="pin"),
    path("notes/<int:pk>/unpin", checkpoints.unpin, name="unpin"),
    path("conversation", conversation.show, name="conversation"),
    path("conversation/<int:pk>", conversation.locate, name="locate"),
    path("conversation/<int:pk>/text", conversation.part, name="part"),
    path("inject", gate.inject, name="inject"),
    path("inject/template", gate.default, name="default_gate"),
    path("export", retention.export, name="export"),
    path("delete", retention.delete, name="delete"),
]

urlpatterns = [
    path("", listing.index, name="sessions"),
    path("new-session", new.new_session, name="new_session"),
    path("sessions/<session:public_id>", compaction.show, name="session"),
    path("sessions/<session:public_id>/", include(of_one_session)),
]
