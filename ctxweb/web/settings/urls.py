from django.urls import path

from ctxweb.web.settings import views

app_name = "settings"
urlpatterns = [
    path("settings", views.page, name="page"),
    path("settings/agents", views.agents, name="agents"),
    path("settings/export", views.export, name="export"),
    path("settings/import", views.take_in, name="import"),
    path("settings/ladder", views.ladder, name="ladder"),
    path("settings/cards/<name>", views.card, name="card"),
    path("settings/routes/<int:row>/test", views.try_route, name="test"),
    path("settings/providers/<int:row>/models", views.fetch_models, name="models"),
    path(
        "settings/templates/<int:workspace>/<int:revision>/reset",
        views.reset_template,
        name="reset",
    ),
]
