"""The mark protocol's constants. docs/regions.md is its specification."""

import struct

VARIABLE = "WATTLINE_MARKS"
RECORD = struct.Struct("<qiI")  # monotonic nanoseconds, thread id, and number << 4 | flags
NUMBER_SHIFT = 4
CODE_SHIFT = 32  # within a record's second half
OPEN, WORKING, FAMILY, END = 1, 2, 4, 8
BEGIN = OPEN | WORKING

FOLDER_PREFIX = "wattline-"
MARKS_SUFFIX, NAMES_SUFFIX = ".marks", ".names"
PAUSES_FILE, LOST_FILE = "pauses", "lost"
LONGEST_NAME_BYTES = 1024
