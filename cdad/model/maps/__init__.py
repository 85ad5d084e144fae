"""Rows of features as places on a plane."""
