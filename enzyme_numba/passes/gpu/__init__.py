"""Passes that make launches, or work on the threads of one."""
