"""Captioned images: readers, checks and augmentation."""
