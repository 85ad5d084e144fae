"""Speed and scale measurements. Accuracy is measured by `cdad bench`."""
