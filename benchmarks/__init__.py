"""Speed and memory relative to a baseline in the same run, and accuracy on real data."""
