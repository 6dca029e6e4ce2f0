"""Turns nodes into statements of the loop form, by one table of rules."""
