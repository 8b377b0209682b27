from django.urls import path

from ctxweb.web.usage import metrics, views

urlpatterns = [
    path("usage", views.page, name="usage"),
    path("usage.csv", views.download, name="usage_csv"),
    path("usage/prices/<int:spender_id>", views.price, name="usage_price"),
    path("metrics", metrics.scrape),
]
