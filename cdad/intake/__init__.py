"""From folders and ZIPs to a checked list of images."""
