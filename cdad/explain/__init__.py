"""Grad-CAM, inpainting previews, the map and suggested names."""
