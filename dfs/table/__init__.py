"""From a source and the roles of its columns to numbered rows, seeded slices and tiles of numbers."""
