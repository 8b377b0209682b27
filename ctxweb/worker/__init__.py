"""Claims a compaction, walks the model chain and commits the checkpoint."""
