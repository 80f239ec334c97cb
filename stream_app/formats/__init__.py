"""Files of answers and truth, as labeling platforms export them and as people save them."""

from stream_app.formats.columns import Columns
from stream_app.formats.csv_output import write_csv
from stream_app.formats.in_parts import in_parts
from stream_app.formats.reader import read_answers, read_truth, with_files
from stream_app.formats.recording import Recording
from stream_app.formats.sources import Source

__all__ = ["Columns", "Recording", "Source", "in_parts", "read_answers", "read_truth", "with_files", "write_csv"]
