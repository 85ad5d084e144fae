"""One image from anywhere, and what the project makes of it."""

from typing import Any

import numpy as np
from pydantic import Base64Bytes

from cdad.queries import inspection, predict
from cdad.queries.likeness import products
from cdad.queries.overview import data_url
from cdad.ui.calls.of_a_run import OfARun

_NEAREST = 5


class PredictCalls(OfARun):
    def try_image(self, name: str, data: Base64Bytes) -> dict[str, Any]:
        project, sorting, site = self._project, self._project.sorting(), self._site
        with site.heavy:
            found, jpeg = predict.one_image(project, sorting, data, name, site.config)
            label, feature = int(found.predictions.labels[0]), found.features[0]
            heat = inspection.explain_thumbnail(
                project, sorting, jpeg, label, [], site.config.device
            )
        alike = np.argsort(-products(project.target.features, feature))[:_NEAREST]
        return inspection.describe(project, sorting, feature) | {
            "name": name,
            "picture": data_url(jpeg),
            "gradCam": heat["gradCam"],
            "scene": inspection.sought_in(jpeg, found.subjects[0]),
            "label": label,
            "confidence": float(found.predictions.confidence[0]),
            "unfit": bool(found.predictions.rejected[0]),
            "alike": np.column_stack([alike, sorting.labels[alike]]).tolist(),
        }
