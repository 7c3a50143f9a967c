"""What a predictor applies to the boxes of the META_ARCH."""
