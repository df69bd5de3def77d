"""What a run stores, and how it is read and checked. No torch."""
