"""The DATA argument of `train` and `predict`."""

from argparse import Namespace
from pathlib import Path

from .._files.columns import Request, Table
from .._files.delimited import read_delimited
from .._files.libsvm_data import SparseFile
from .._files.numerals import Numerals
from .._files.parquet import read_parquet

MAX_INDEX = 2**25  # the estimators take some memory for every column, used or not
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def is_named_as_table(path: str) -> bool:
    """Other names, such as data.txt, may be tables or LIBSVM data."""
    return Path(path).suffix.lower() in (".csv", ".tsv", ".tab", *_PARQUET, *_WORKBOOKS)


def read_table(options: Namespace, request: Request) -> tuple[Table, Numerals]:
    """The caller converts a numeric target with the numerals, and then concludes them."""
    suffix = Path(options.data).suffix.lower()
    if suffix in _WORKBOOKS:
        raise ValueError(f"{options.data} is a workbook. Save the sheet as CSV UTF-8.")
    if suffix in _PARQUET:
        return read_parquet(options.data, request, options.encoding), Numerals()
    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    return read_delimited(options.data, request, decimal, options.encoding)


def check_width(data: SparseFile) -> None:
    """Refuse indices so large that a tiny file would take gigabytes."""
    if data.rows.shape[1] > MAX_INDEX + 1:
        row = data.rows.indptr.searchsorted(data.rows.indices.argmax(), "right") - 1
        raise ValueError(
            f"{data.place(row)}: index {data.rows.shape[1] - 1} is above this command's limit of "
            f"{MAX_INDEX}. fastsvm-train and fastsvm-predict take it."
        )
