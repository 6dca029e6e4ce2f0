"""What every module has: the readable passes, the public functions and their entry checks."""
