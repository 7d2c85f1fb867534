"""`spectral predict`: a cube in; classes and their uncertainty out, as a COG."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma import __version__
from terrasigma.errors import InputError, OutputError
from terrasigma.io.cube import Cube, open_cube
from terrasigma.io.outputs import check_output, whole_file
from terrasigma.io.pixel_labels import CLASSES_TAG
from terrasigma.io.rasters import new_cog
from terrasigma.nets.devices import pick_device
from terrasigma.progress import Progress, silent
from terrasigma.report.spectral import Overview, false_colour_bands, render_prediction
from terrasigma.spectral.model import SpectralModel, load_model
from terrasigma.spectral.windows import FIELDS, Segmented, segmented

_NO_DATA = 255
# Shadow and water are darker than land, but not by this much.
_OTHER_UNITS = 50.0


@dataclass(frozen=True)
class SpectralPrediction:
    output: Path
    mask: Path | None
    report: Path | None
    pixels: int
    no_data: int
    classes: dict[int, str]
    counts: dict[int, int]
    """Pixels, by code."""
    expected_error: float
    """The share of the pixels with data that the model expects to be wrong."""
    untrusted: float
    """The share of them that lies in regions unlike the labelled pixels."""
    device: str
    notes: tuple[str, ...]


def predict(
    cube: str | Path,
    model: str | Path | SpectralModel,
    output: str | Path,
    *,
    mask: str | Path | None = None,
    report: bool = False,
    nodata: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> SpectralPrediction:
    """Write a Cloud-Optimized GeoTIFF of class, confidence, aleatoric and epistemic.

    `mask` gets 1 in the regions where this sensor should not be trusted. `report` writes a page
    beside the output.
    """
    output, mask, place = Path(output), Path(mask) if mask else None, pick_device(device)
    page = output.with_suffix(".html") if report else None
    inputs = [] if isinstance(model, SpectralModel) else [Path(model)]
    model = model if isinstance(model, SpectralModel) else load_model(model)
    model.predictor.network.to(place)
    with open_cube(cube, nodata) as opened, ExitStack() as finished:
        _check_outputs(output, mask, page, [*inputs, *map(Path, opened.raster.files)], overwrite)
        # All are made before any takes its name.
        partial = {
            own: finished.enter_context(whole_file(own)) for own in (output, mask, page) if own
        }
        tally = _write(model, opened, partial[output], partial[mask] if mask else None, progress)
        result = tally.result(output, mask, page, str(place))
        if page:
            html = render_prediction(
                opened.name, result, tally.overview, model.training, __version__
            )
            partial[page].write_text(html, encoding="utf-8")
    return result


class _Tally:
    def __init__(self, model: SpectralModel, cube: Cube) -> None:
        self.overview, self.pixels, self._size = (
            Overview(cube.height, cube.width),
            0,
            cube.height * cube.width,
        )
        self._classes, self._counts = model.classes, np.zeros(len(model.classes), np.int64)
        self._errors, self._untrusted, self._brightness = 0.0, 0, 0.0

    def add(self, part: Segmented) -> NDArray[np.bool_]:
        """Gives the pixels that have data."""
        has_data = ~np.isnan(part.fields[0])
        labels = np.searchsorted([*self._classes], part.fields[0, has_data])
        self._counts += np.bincount(labels, minlength=len(self._counts))
        self._errors += float((1 - part.fields[1, has_data]).sum(dtype=float))
        self._untrusted += int(part.is_untrusted.sum())
        self._brightness += float(np.abs(part.colours[:, has_data]).sum(dtype=float))
        self.pixels += has_data.size
        layers = np.concatenate([part.fields, part.is_untrusted[None], part.colours])
        self.overview.add(part.window.row_off, part.window.col_off, layers)
        return has_data

    def check_units(self, name: str, usual: float) -> None:
        """Reflectance from 0 to 1 is often given to a model of 0 to 10,000."""
        if count := 3 * int(self._counts.sum()):
            found = self._brightness / count
            if not usual / _OTHER_UNITS <= found <= usual * _OTHER_UNITS:
                raise InputError(
                    f"{name} has values round {found:.3g}, and the model was trained on "
                    f"values round {usual:.3g}; give it the same units"
                )

    def result(
        self, output: Path, mask: Path | None, page: Path | None, device: str
    ) -> SpectralPrediction:
        count, notes = int(self._counts.sum()), []
        errors, untrusted = np.divide([self._errors, self._untrusted], count or np.nan).tolist()
        if not count:
            notes.append("no pixel has data in every band that the model needs")
        if untrusted > 0.5:
            notes.append(
                "most of this cube is unlike the labelled pixels; label some of it, and train again"
            )
        counts = dict(zip(self._classes, self._counts.tolist(), strict=True))
        sizes = self._size, self._size - count
        return SpectralPrediction(
            output,
            mask,
            page,
            *sizes,
            self._classes,
            counts,
            errors,
            untrusted,
            device,
            tuple(notes),
        )


def _write(
    model: SpectralModel, cube: Cube, output: Path, mask: Path | None, progress: Progress
) -> _Tally:
    tally, shown = (
        _Tally(model, cube),
        false_colour_bands(len(model.bands.used), model.bands.wavelengths),
    )
    tags = {CLASSES_TAG: json.dumps(model.classes)}
    with ExitStack() as files:
        fields = files.enter_context(new_cog(output, cube.raster, FIELDS, "float32", np.nan, tags))
        if mask:
            flags = files.enter_context(
                new_cog(mask, cube.raster, ["untrusted"], "uint8", _NO_DATA, {})
            )
        for part in segmented(model, cube, shown):
            has_data = tally.add(part)
            fields.write(part.fields, window=part.window)
            if mask:
                flags.write(
                    np.where(has_data, part.is_untrusted, np.uint8(_NO_DATA)), 1, window=part.window
                )
            progress("Predicting", tally.pixels, cube.height * cube.width)
        tally.check_units(cube.name, float(model.bands.levels[shown].mean()))
    return tally


def _check_outputs(
    output: Path, mask: Path | None, page: Path | None, inputs: list[Path], overwrite: bool
) -> None:
    for path in filter(None, (output, mask)):
        if path.suffix.lower() not in (".tif", ".tiff"):
            raise OutputError(f"{path} will be a GeoTIFF; give it a name that ends in .tif")
    if mask and mask.resolve() == output.resolve():
        raise OutputError(f"{mask} is also the output; choose another name for the mask")
    for path in filter(None, (output, mask, page)):
        check_output(path, inputs=inputs, overwrite=overwrite)
