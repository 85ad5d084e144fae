"""Losses and mining rules as pure tensor functions."""
