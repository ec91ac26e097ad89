"""Files that are not tables, or not ones that Lamella reads. The refusal says what each seems to be."""

import re
import zipfile
from pathlib import Path

_AS_TABLE = "Save the table as CSV or Parquet."
_UNPACK = "Unpack it first."
_PICTURE = "Pictures are for a model of pictures, which is trained on a folder with a folder for each class."
PICTURE_START = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|RIFF....WEBP|....ftyp(avif|hei|mif1)"
_KINDS = (
    (PICTURE_START, "a picture", _PICTURE),
    (rb'.{8}\{"__metadata__"', "a saved model", "The model comes before the data."),
    (rb"\x08.\x12.\w", "an ONNX model", "Give a table."),
    (rb"%PDF-", "a PDF document", _AS_TABLE),
    (rb"SQLite format 3", "an SQLite database", _AS_TABLE),
    (rb".{8}DUCK[\0-\xff]\0\0", "a DuckDB database", _AS_TABLE),
    (rb"\0\x01\0\0Standard (Jet|ACE)", "an Access database", _AS_TABLE),
    (rb"\x89HDF", "an HDF5 file", _AS_TABLE),
    (rb"\x93NUMPY", "one NumPy array", "Save the inputs and the targets together: np.savez('data.npz', X=X, y=y)."),
    (rb"\x80[\x02-\x05]", "a Python pickle", f"Opening one can run code. {_AS_TABLE}"),
    (rb"ARROW1\0|FEA1\0", "an Arrow or Feather file", _AS_TABLE),
    (rb"Obj\x01", "an Avro file", _AS_TABLE),
    (rb"ORC[\0-\x08\x0b-\x1f]|ORC\n[\0-\x08]", "an ORC file", _AS_TABLE),
    (rb"PAR1[\0-\x1f]", "Parquet, packed or in a pipe", "Give the Parquet file itself."),
    (rb"MATLAB \d\.\d MAT", "a MATLAB file", _AS_TABLE),
    (rb"\$FL[23]", "an SPSS file", _AS_TABLE),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01", "a Stata file", _AS_TABLE),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _AS_TABLE),
    (rb"RD[AX]\d\n|X\n\0\0\0", "an R data file", _AS_TABLE),
    (rb"\0\0\x08[\x01\x03]\0", "one IDX file", "Give the folder that holds the images and the labels."),
    (rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]", "an archive", _UNPACK),
    (rb"RIFF....(WAVE|AVI )|ID3[\x02-\x04]|OggS\0|\0\0\0.ftyp", "sound or video", "Give a table."),
    (rb"\x7fELF|MZ\x90\0", "a program", "Give a table."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with `git lfs pull`."),
    (rb"(\xef\xbb\xbf)?\s*<(?i:!doctype html|html|table)", "a web page", f"Perhaps a download failed. {_AS_TABLE}"),
    (rb"(\xef\xbb\xbf)?\s*<\?xml", "an XML document", _AS_TABLE),
    (rb"\{\\rtf", "a rich text document", _AS_TABLE),
)
_IN_A_ZIP = (
    (r"xl/.*|content\.xml", None, ""),  # It is a workbook.
    (r"(word|ppt)/.*", "a Word or PowerPoint document", _AS_TABLE),
    (r"Index/.*\.iwa", "an Apple Numbers document", _AS_TABLE),
    (r".*/data\.pkl", "a PyTorch file", _AS_TABLE),
    (r".*\.npy", "NumPy arrays", "Open it with lamella.datasets.load, under a name that ends in .npz."),
    (r".*", "a ZIP archive", _UNPACK),
)


def _refusal(name: str, kind: str, advice: str) -> ValueError:
    return ValueError(f"{name} seems to be {kind}, which Lamella does not read as a table. {advice}")


def require_no_other_start(name: str, start: bytes) -> None:
    for pattern, kind, advice in _KINDS:
        if re.match(pattern, start[:4096], re.DOTALL):
            raise _refusal(name, kind, advice)


def require_no_other_zip(path: Path) -> None:
    """A ZIP file is told by the names within it."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError):
        return
    for pattern, kind, advice in _IN_A_ZIP:
        if any(re.fullmatch(pattern, name) for name in names):
            if kind:
                raise _refusal(path.name, kind, advice)
            return
