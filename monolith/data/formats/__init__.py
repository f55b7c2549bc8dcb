"""One reader for each file format. Each yields `Chunk`s of the columns that are asked for."""
