"""Load the real samples as a user does."""

import slicer

from desktop import driver


def open_real_sample(test_case: driver.DesktopTestCase, task):
    """Load the sample of `task`, and return the panel that is ready to segment it."""
    if task == "skin":
        slicer.util.loadVolume(str(driver.get_sample_path("ISIC_0000031.jpg")), {"singleFile": True})
    else:
        test_case.load_dicom(driver.get_sample_path({"prostate": "ProstateX-0001", "cardiac": "SCD0000101"}[task]))
    panel = driver.open_panel(task)
    if panel.cine_notice.visible:
        driver.click_and_wait(panel, "Load the whole cine")
    return panel
