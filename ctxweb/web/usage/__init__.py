"""What was used and what it cost, as a page, a table and Prometheus metrics."""
