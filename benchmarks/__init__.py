"""Speed targets, as ratios measured side by side. Run them with nothing else under way."""
