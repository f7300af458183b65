"""The notebooks are stored without outputs, and run from top to bottom."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_draws_and_warns_of_nothing(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in cells for output in cell.outputs]
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/svg+xml" in data or "image/png" in data for data in shown) >= 2
    assert not [output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]
    for cell in cells:
        if "report.progress()" in cell.source:
            assert any("rows/s" in output.get("data", {}).get("text/html", "") for output in cell.outputs)
