"""Stimulation assays."""
