"""From scores and quality measures to log-likelihood ratios (LLRs) and decisions."""
