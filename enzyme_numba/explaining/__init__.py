"""What `explain` reports about a derivative."""
