"""What passes over the table collect. Few summaries serve many methods."""
