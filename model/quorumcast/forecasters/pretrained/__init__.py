"""The pretrained model Chronos-2 as a forecaster. Only `network` imports torch."""
