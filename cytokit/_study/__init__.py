"""What the data mean, decided once for a whole study and kept with the reason."""
