from django.urls import path

from ctxweb.web.usage import metrics, price, views

urlpatterns = [
    path("usage", views.page, name="usage"),
    path("usage.csv", views.download, name="usage_csv"),
    path("usage/prices/<int:spender_id>", price.dialog, name="usage_price"),
    path("metrics", metrics.scrape),
]
