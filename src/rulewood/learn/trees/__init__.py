"""Single trees with exact thresholds: ID3, C4.5 and CART."""
