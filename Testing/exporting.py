"""Exporting a review in one call."""

from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.review.comparison import ReferenceUse
from LungCancerSegLib.review.export.details import ExportContent, ExportOptions
from LungCancerSegLib.review.export.export_folder import export_review


def export(review, parent_folder, scan=None, references=(), reference_use=None, **options):
    content = ExportContent(review.record, review.listing.image_key, tuple(references), reference_use or ReferenceUse())
    return export_review(content, scan or Scan(review.ct), ExportOptions(str(parent_folder), **options))
