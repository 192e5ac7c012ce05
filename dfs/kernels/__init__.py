"""Arrays in, arrays out. A matrix holds one table column per row, and NaN is missing."""
