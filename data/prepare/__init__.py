"""Turning any source that `bcn.data.readers` knows into the format of `bcn.data.store`."""

from bcn.data.prepare.job import CONTACT_SHEET, REPORT, open_dataset, prepare

__all__ = ["CONTACT_SHEET", "REPORT", "open_dataset", "prepare"]
