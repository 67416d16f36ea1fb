"""Files as tables: parsed once, and then held in memory or streamed from a spill."""
