"""Spillover and spectra: measuring them on controls, undoing them, and judging the result."""
