"""The models and the queries on them."""
