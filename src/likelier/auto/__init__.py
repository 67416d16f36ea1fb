"""Models that write themselves: sums of curves, levels, pairs and rules, chosen by evidence."""
