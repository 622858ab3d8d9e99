import json
from html.parser import HTMLParser

import pytest
from exporting import export
from standin.scripted_model import LARGE, ball

from LungCancerSegLib.analysis.contours import same_voxels
from LungCancerSegLib.analysis.metrics import Metrics, metric_rows
from LungCancerSegLib.errors import InputError
from LungCancerSegLib.files.contours.read_segments import read_segments
from LungCancerSegLib.files.ct import Scan
from LungCancerSegLib.imaging.segment import Segment
from LungCancerSegLib.outputs.page import Page

HOSTILE = '<script>alert("ü")</script>" onload="x'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_everywhere_on_a_page():
    page = Page(HOSTILE)
    for add in (page.heading, page.paragraph, page.notice, lambda text: page.picture(b"", text)):
        add(HOSTILE)
    page.table([HOSTILE], [[HOSTILE]])
    parsed = Parsed(page.html())
    assert parsed.text.count(HOSTILE) == 8
    assert "script" not in parsed.tags
    assert "onload" not in dict(parsed.attributes)


def test_the_report_is_self_contained_and_defines_its_metrics(review, ct, tmp_path):
    review.reviewer = HOSTILE
    review.accept("Candidate_1")
    folder, _ = export(review, tmp_path, references=[Segment(HOSTILE, ball(LARGE, 9))], acknowledged=None)
    report = Parsed((folder / "report.html").read_text("utf-8"))
    assert report.text.count(HOSTILE) == 2
    sources = [value for name, value in report.attributes if name in ("src", "href")]
    assert [source[:22] for source in sources] == ["data:image/png;base64,"] * 2
    assert all(row.definition in report.text for row in metric_rows(Metrics()))
    assert "Not yet reviewed, and not exported: Candidate 2" in report.text


def test_only_accepted_contours_are_exported_and_the_models_output_is_kept_untouched(review, ct, tmp_path):
    found = [finding.mask for finding in review.listing.runs[0].candidates]
    review.edit("Candidate_1", ball(LARGE, 9))
    review.accept("Candidate_1")
    review.reject(["Candidate_2"])
    folder, _ = export(review, tmp_path, acknowledged=None)

    (accepted,) = read_segments(folder / "accepted.seg.nrrd")
    assert (accepted.name, accepted.provenance) == ("GTVp", "edited")
    assert same_voxels(accepted.mask, ball(LARGE, 9))
    untouched = read_segments(folder / "model-output.seg.nrrd")
    assert all(same_voxels(segment.mask, mask) for segment, mask in zip(untouched, found, strict=True))
    first, second = json.loads((folder / "review.json").read_text())["candidates"]
    assert (first["decision"], first["reviewer"], second["decision"]) == ("accepted", "Reviewer", "rejected")
    assert first["volume_before_edits_cm3"] == pytest.approx(found[0].array.sum() * 0.00675)
    assert first["volume_cm3"] == pytest.approx(ball(LARGE, 9).array.sum() * 0.00675)


def test_a_second_export_never_replaces_the_first(review, ct, tmp_path):
    folders = {export(review, tmp_path, acknowledged=None)[0] for _ in range(3)}
    assert folders == set(tmp_path.iterdir())
    assert len(folders) == 3


def test_a_ct_that_has_changed_by_one_voxel_is_not_exported(review, ct, tmp_path):
    changed = ct.with_array(ct.array.copy())
    changed.array[1, 1, 1] += 1
    with pytest.raises(InputError, match="CT has changed"):
        export(review, tmp_path, Scan(changed), acknowledged=None)
    assert not list(tmp_path.iterdir())
