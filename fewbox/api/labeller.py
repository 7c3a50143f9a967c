"""A saved labeller, for clicks that come from a program and not from files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched, zip_longest

from fewbox.api.arguments import Opts, PathLike, format_overrides, recover_run
from fewbox.api.boxes import Boxes
from fewbox.api.images import ImageLike, create_sample, require_batch
from fewbox_common.data.cache import MemoryCache
from fewbox_common.data.samples import DatasetDict, Objects, Sample
from fewbox_common.engine.saved_model import load_model
from fewbox_common.errors import UserError
from fewbox_common.ops.threads import limit_threads
from group_rcnn.config import PROJECT
from group_rcnn.predictor import ClickPredictor

IMAGE_CHUNK_SIZE = 64  # of a batch, which bounds the memory

type Click = tuple[float, float, str] | tuple[float, float]  # one class needs no name


class Labeller:
    """The model of a run of `label`."""

    def __init__(
        self, run: PathLike, *, device: str | None = None, opts: Opts | None = None
    ) -> None:
        self._bundle = load_model(PROJECT, recover_run(run), format_overrides(opts, device))
        self._predictor = ClickPredictor(self._bundle, MemoryCache(), is_interactive=True)
        self.classes = list(self._bundle.classes)

    def label(self, image: ImageLike, clicks: Iterable[Click]) -> Boxes:
        """Return one box for each click, in order. The last few images' features are cached."""
        return _predict_boxes(self._predictor, [self._add_clicks(create_sample(image), clicks)])[0]

    def label_batch(
        self, images: Iterable[ImageLike], clicks: Iterable[Iterable[Click]]
    ) -> list[Boxes]:
        """Call `label` for each image and its clicks, with several images in progress at once."""
        require_batch(images)
        predictor, results = ClickPredictor(self._bundle), []
        for pairs in batched(zip_longest(images, clicks), IMAGE_CHUNK_SIZE, strict=False):
            if any(image is None or own is None for image, own in pairs):
                raise UserError("A batch needs one list of clicks for each image.")
            samples = [self._add_clicks(create_sample(image), own) for image, own in pairs]
            results += _predict_boxes(predictor, samples)
        return results

    def open(self, image: ImageLike) -> OpenImage:
        """Return an image to click on, one click at a time."""
        return OpenImage(self, create_sample(image))

    def _add_clicks(self, sample: Sample, clicks: Iterable[Click]) -> Sample:
        return replace(
            sample, objects=Objects.from_dicts([self._parse_click(sample, c) for c in clicks])
        )

    def _parse_click(self, sample: Sample, click: Sequence) -> DatasetDict:
        try:
            x, y, *names = click
            point, (label,) = (float(x), float(y)), names or self.classes
        except TypeError, ValueError:
            raise UserError(f"Give a list of clicks, each (x, y, class), not {click!r}.") from None
        if str(label) not in self.classes:
            raise UserError(
                f"The model lacks the class {label!r}. It has: {', '.join(self.classes)}."
            )
        if not (0 <= point[0] <= sample.width and 0 <= point[1] <= sample.height):
            size = f"{sample.width}x{sample.height}"
            raise UserError(f"The image is {size}, so the click {x}, {y} is outside it.")
        return {"point": point, "category_id": self.classes.index(str(label))}


def _predict_boxes(predictor: ClickPredictor, samples: Sequence[Sample]) -> list[Boxes]:
    return [Boxes.from_objects(objects.values()) for objects in predictor.predict(samples)]


class OpenImage:
    """Boxes each new click alone. The earlier ones only tell the model where an object ends."""

    def __init__(self, labeller: Labeller, sample: Sample) -> None:
        self._labeller, self._sample, self._clicks = labeller, sample, list[Click]()
        self._predictor = ClickPredictor(labeller._bundle, labeller._predictor.cache, True)
        self._predictor.mapper.prunes_tokens = False  # the next click may be anywhere in a tile

    def click(self, x: float, y: float, label: str | None = None) -> Boxes:
        """Return the one box of this click."""
        clicks = [*self._clicks, (x, y) if label is None else (x, y, label)]
        sample = self._labeller._add_clicks(self._sample, clicks)
        sample.objects.is_query[:-1] = False
        with limit_threads():
            (boxes,) = _predict_boxes(self._predictor, [sample])
        self._clicks = clicks
        return boxes

    def undo(self) -> None:
        """Remove the last click, if there is one."""
        del self._clicks[-1:]
