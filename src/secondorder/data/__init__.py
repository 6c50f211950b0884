"""Real data sets and readers for users' files."""
