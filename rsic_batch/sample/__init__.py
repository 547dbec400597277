"""The drawn scene of `rsic demo`, and the picture of its captions."""
