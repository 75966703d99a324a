import shutil
from pathlib import Path

from leanseg_training.experiment import list_table_experiments
from leanseg_training.reproduce.tabulation import rebuild_tables

RESULTS_DIRECTORY = Path(__file__).parents[4] / "docs" / "results"


def test_the_committed_tables_are_what_the_committed_results_give(tmp_path):
    ignore = shutil.ignore_patterns("*.md", "*.csv", "*.svg")
    directory = shutil.copytree(RESULTS_DIRECTORY, tmp_path / "results", ignore=ignore)
    names = rebuild_tables(directory)
    assert set(names) >= set(list_table_experiments())
    assert set(names) == {path.stem for path in RESULTS_DIRECTORY.glob("*.csv")}
    for name in names:
        # An SVG's bytes depend on the version of Matplotlib.
        assert (RESULTS_DIRECTORY / f"{name}.svg").is_file()
        for file_name in (f"{name}.md", f"{name}.csv"):
            assert (directory / file_name).read_text("utf-8") == (RESULTS_DIRECTORY / file_name).read_text("utf-8")
