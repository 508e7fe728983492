"""Studies whose supercells are too many to hold: they are labelled and written a few samples at a time."""
