"""The listening pages in a real browser."""

import soundfile

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.report.archive.group_page import write_group_page
from rkhs_dask.storage.folder import Folder

PLAY = "async player => { await player.play(); return player.duration }"


def test_each_player_plays_its_recording(voices, tmp_path, browser):
    manifest = Manifest(list_archive(voices / "dev_test").table.head(3))
    path = write_group_page(ReportContext(Folder(str(tmp_path)), manifest, 3, {}), dict.fromkeys(manifest, 1))
    page = browser.new_page(viewport={"width": 360, "height": 800})
    page.goto(f"file://{path}")
    page.locator("h1").click()
    played = [round(player.evaluate(PLAY), 2) for player in page.locator("audio").all()]
    assert played == [round(soundfile.info(entry.source.location).duration, 2) for entry in manifest.values()]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
