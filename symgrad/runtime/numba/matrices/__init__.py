"""Linear algebra on matrices so small that a call to LAPACK costs more than it saves."""
