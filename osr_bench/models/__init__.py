"""Store a fitted model in the cache or in an export, and label new samples with it."""
