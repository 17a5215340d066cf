"""Analyses, for our passes and for those of others."""
