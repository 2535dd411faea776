"""A report is written again only when it would differ."""

from mklrun import run_study
from tests.helpers import small_study


def drawn(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "report.html", *folder.glob("plots/*"))}


def test_a_report_is_kept_until_its_tables_change_or_it_is_damaged(tmp_path):
    run_study(small_study(), out=tmp_path)
    first, page = drawn(tmp_path), (tmp_path / "report.html").read_bytes()
    run_study(small_study(), out=tmp_path)
    assert drawn(tmp_path) == first

    next(tmp_path.glob("plots/*.svg")).unlink()
    run_study(small_study(), out=tmp_path)
    assert drawn(tmp_path).keys() == first.keys()

    run_study(small_study(split={"train_size": 60, "repeats": 3}), out=tmp_path)
    assert (tmp_path / "report.html").read_bytes() != page
