"""A run as plots, as a page and as a notebook summary. All of it is drawn from the record, never from data."""
