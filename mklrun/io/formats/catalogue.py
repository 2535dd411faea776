"""The formats that are read, and those that are only named. List a new one in FORMATS, and in `options.FormatName`."""

from mklrun.io.formats.arff import Arff
from mklrun.io.formats.arrays import Matlab, NumPy, NumPyArray
from mklrun.io.formats.excel import Excel
from mklrun.io.formats.expression import Cls, Gct, GeoSeries
from mklrun.io.formats.genotypes import OxfordSamples, PlinkFam, PlinkRaw, PlinkSamples
from mklrun.io.formats.libsvm import LibSvm
from mklrun.io.formats.objects import AnnData, Parquet, RData
from mklrun.io.formats.text import CBioPortal, Delimited, QiimeFeatures, QiimeMetadata

# A text file has the first format that recognises it.
FORMATS = {
    format.name: format()
    for format in (
        *(NumPy, NumPyArray, Matlab, Parquet, Excel, AnnData, RData),
        *(Arff, Gct, Cls, GeoSeries, CBioPortal, QiimeFeatures, QiimeMetadata),
        *(PlinkRaw, PlinkFam, PlinkSamples, OxfordSamples, LibSvm, Delimited),
    )
}
EXPORT = "Save it as CSV"
UNREAD = {  # by suffix: what the file is, and what to do
    **dict.fromkeys((".xls", ".ods"), ("a spreadsheet of another format", "Save it as .xlsx or CSV")),
    **dict.fromkeys((".pkl", ".pickle"), ("a pickle", "Save it as .npz or Parquet")),
    **dict.fromkeys((".h5", ".hdf5", ".loom", ".gctx"), ("an HDF5 file", "Save it as .h5ad, .npz or Parquet")),
    **dict.fromkeys((".zst", ".7z", ".rar", ".tar", ".tgz"), ("an archive", "Unpack it")),
    **dict.fromkeys((".bed", ".pgen", ".bgen", ".vcf", ".bcf"), ("a file of genotypes", "Run plink2 --export A on it")),
    **dict.fromkeys((".sav", ".dta", ".sas7bdat", ".xpt"), ("a file of SPSS, Stata or SAS", EXPORT)),
    **dict.fromkeys((".feather", ".arrow"), ("an Arrow file", "Save it as Parquet")),
    ".qza": ("a QIIME 2 artifact", "Run qiime tools export on it, and then biom convert --to-tsv"),
    ".biom": ("a BIOM table", "Run biom convert --to-tsv on it"),
    ".mtx": ("a Matrix Market file", "Save it with its names as .h5ad"),
}
UNREAD_OPENINGS = {  # likewise by its first bytes, for a file that should be text
    b"\x89HDF": ("an HDF5 file", "If it is AnnData, give it the suffix .h5ad; else save it as .npz or Parquet"),
    b"\x1f\x8b": ("compressed", "Give it the suffix .gz"),
    b"PK\x03\x04": ("a zip archive or a workbook", "Give it the suffix .zip or .xlsx"),
    b"\xd0\xcf\x11\xe0": UNREAD[".xls"],
    b"PAR1": ("a Parquet file", "Give it the suffix .parquet"),
    b"SQLite format": ("a database", "Export its table as CSV"),
    b"%PDF-": ("a PDF document", "Find the table as CSV"),
}
