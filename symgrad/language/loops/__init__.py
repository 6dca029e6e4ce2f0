"""Loops that stay loops: their ranges, carried values, filled arrays and growing lists."""
