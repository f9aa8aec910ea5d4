"""The numerical pipeline: arrays in, a fitted committee out. It knows no tables or dates."""
