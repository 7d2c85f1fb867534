"""Classifying lidar: the block engine, the classifier, and the jobs built on them."""
