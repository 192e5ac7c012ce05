"""Distributed feature selection."""
