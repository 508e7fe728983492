"""What names mean: of antigens, dyes, metals, instruments, channels and sheet columns.

The names themselves are in the TOML files here. This package reads text and nothing else, so that every
layer can ask it.
"""
