"""Matrix algebra for print: a normal form, and the shortest way to write it."""
