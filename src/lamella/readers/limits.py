"""Limits that several readers share."""

LARGEST_UNPACKED = 2**34  # bytes in a workbook, or in one array of a file
MOST_FILE_COLUMNS = 20_000
