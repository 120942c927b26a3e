"""Files and frames in, encoded arrays out. Only this layer knows pandas, polars or a file format."""
