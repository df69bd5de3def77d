"""A fitted model: in the cache or exported, and labelling new samples."""
