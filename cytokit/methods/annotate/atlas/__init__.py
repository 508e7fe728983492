"""Naming cells from an atlas of cell types, with no table and no reference."""
