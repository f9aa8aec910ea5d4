"""What members are not shown of a history: one-offs, shocks, and zeros that are no demand."""
