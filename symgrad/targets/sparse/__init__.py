"""What a module needs for sparse inputs, and for steps on the rows of tables."""
