"""One call: unpack the input, draw, choose a backend, run the stages, repack."""
