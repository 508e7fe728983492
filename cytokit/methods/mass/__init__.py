"""Raw mass cytometry: bead normalisation, debarcoding and spillover."""
