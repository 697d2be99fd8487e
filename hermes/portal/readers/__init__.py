"""One module for each of Hermes's formats, giving plain typed values."""
