from django.urls import path

from ctxweb.web.replay import views

urlpatterns = [
    path("replay", views.page, name="replay"),
    path("replay/stop", views.stop, name="replay_stop"),
    path("replay/use", views.use, name="replay_use"),
]
