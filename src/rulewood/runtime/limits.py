"""The largest inputs that rulewood takes. Past these it refuses at once."""

MAX_ROWS = 2**31 - 1  # Row numbers are 32-bit.
MAX_COLUMNS = 100_000
MAX_LEVELS = 2_000_000  # In one column.
MAX_CLASSES = 10_000
MAX_MODEL_BYTES = 8 * 2**30  # A model file's arrays, unpacked.
MAX_DOCUMENT_BYTES = 256 * 2**20  # A model file's JSON document, unpacked.
MAX_NETWORK_CELLS = 2**26  # The width of a Bayesian network: the numbers held to answer one query (512 MiB).
MAX_LINE_BYTES = 64 * 2**20  # One line of a CSV file.
MAX_TEXT_BYTES = 4 * 2**30  # An ARFF or C4.5 file, unpacked.
MAX_WORKBOOK_BYTES = 4 * 2**30  # Unpacked.
MAX_SHEET_CELLS = 200_000_000  # From A1 to a sheet's last row and column.
MAX_SPARSE_SHEET_CELLS = 10_000_000  # The same, where nearly all of them are empty.
MAX_SPARSE_CELLS = 500_000_000  # Rows times columns of a sparse ARFF file, which is read into a dense table.
MAX_PARENTS = 30  # Of one variable in a Bayesian network.
MAX_BIF_BYTES = 64 * 2**20  # A BIF file, unpacked.
MAX_PICTURE_ITEMS = 500  # The leaves, rules or variables in one picture.
MAX_SEARCHED_VARIABLES = 10_000  # In a search for the arcs of a Bayesian network.
