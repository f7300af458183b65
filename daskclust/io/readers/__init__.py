"""One reader for each kind of input, and what they share. `daskclust.io.sources` chooses among them."""
