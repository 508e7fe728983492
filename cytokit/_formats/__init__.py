"""File formats: bytes and typed tables in, arrays and keywords out. Nothing here guesses what they mean."""
