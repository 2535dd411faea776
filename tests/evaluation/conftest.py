import pytest


@pytest.fixture(autouse=True)
def tables_without_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mklrun.report.build._write_plots", lambda *_: [])
