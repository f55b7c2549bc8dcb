"""What an operator does to a run through its folder, whether or not any role is running."""
