"""Each module has `prepare(case, problem) -> Calls`, and is imported by one worker process."""
