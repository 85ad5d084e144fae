"""From the files of detectors and labelling tools to the boxes in each image."""
