"""A saved detector, for images that come from a program and not from a directory."""

from collections.abc import Iterable

from csrfcn.config import PROJECT
from csrfcn.predictor import DetectionPredictor
from fewbox.api.arguments import Opts, PathLike, format_overrides, recover_run, require_score
from fewbox.api.boxes import Boxes
from fewbox.api.images import ImageLike, create_sample, require_batch
from fewbox_common.engine.saved_model import load_model


class Detector:
    """The model of a run of `train`."""

    def __init__(
        self, run: PathLike, *, device: str | None = None, opts: Opts | None = None
    ) -> None:
        bundle = load_model(PROJECT, recover_run(run), format_overrides(opts, device))
        self._predictor = DetectionPredictor(bundle, is_interactive=True)
        self.classes = list(bundle.classes)
        self.confident_score: float = bundle.cfg.TEST.CONFIDENT_SCORE

    def detect(self, image: ImageLike, min_score: float | None = None) -> Boxes:
        """Return the objects with at least `min_score`, or else `confident_score`, best first."""
        return self.detect_batch([image], min_score)[0]

    def detect_batch(
        self, images: Iterable[ImageLike], min_score: float | None = None
    ) -> list[Boxes]:
        """Call `detect` for each image, with several in progress at once."""
        require_batch(images)
        require_score(min_score)
        threshold = self.confident_score if min_score is None else min_score
        results = self._predictor.predict(map(create_sample, images))
        return [
            Boxes.from_objects(
                [o for o in result.create_objects(self.classes) if (o.score or 0) >= threshold]
            )
            for result in results
        ]
