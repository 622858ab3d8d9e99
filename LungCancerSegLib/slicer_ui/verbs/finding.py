"""Choosing a CT, and getting candidates from the model."""

from slicer.i18n import tr as _

from LungCancerSegLib.pipeline.prompts import Click
from LungCancerSegLib.slicer_ui.mrml.scene import Node
from LungCancerSegLib.slicer_ui.reviewing import sample
from LungCancerSegLib.slicer_ui.reviewing.review_actions import show
from LungCancerSegLib.slicer_ui.verbs.core import LogicCore
from LungCancerSegLib.worker import jobs


class FindingVerbs(LogicCore):
    def choose_ct(self, ct_node: Node) -> None:
        self._scene.choose(ct_node)

    def choose_ct_soon(self, ct_node: Node) -> None:
        """For use inside an event of the scene."""
        self._scene.choose_soon(ct_node)

    def load_sample(self) -> bool:
        def add(fetched: jobs.Sample) -> None:
            self.choose_ct(sample.add_to_scene(fetched))
            self.say(fetched.credit)

        return self._start_job(jobs.FetchSample(str(sample.cache_folder())), _("Fetching the sample"), add)

    def run(self, model: str = "", device: str = "") -> bool:
        """Searches the whole CT. The model and the device are the panel's, unless they are given."""
        return self._prompts.allow_change() and self._search.run(None, model, device)

    def add_at(self, click: Click, model: str = "", device: str = "") -> bool:
        """Outlines the lesion at a point."""
        return self._prompts.allow_change() and self._search.run(click, model, device)

    def start_picking(self) -> bool:
        """The user's next click in a slice view adds the lesion there."""
        return self._prompts.allow_change() and self._search.start_picking()

    def stop_picking(self) -> None:
        self._search.stop_picking()

    def show_unlikely(self, rank: int) -> bool:
        """Turns the views to one of `current.listing.unlikely`."""
        return self._unlikely.show(rank)

    def take_up(self, rank: int) -> bool:
        """Lists one of `current.listing.unlikely` as a candidate."""
        return self._change(lambda opened: show(opened, [opened.review.take_up(rank)]))

    def cancel(self) -> None:
        self._prompts.cancel()
        self._runner.cancel(_("Cancelled. The review is unchanged."))
