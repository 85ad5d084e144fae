"""The records in a JSON document, as labelling tools and people arrange them."""

from typing import Any

from cdad.intake.pixels.formats import IMAGE_ENDINGS


def records_of(document: Any) -> list[Any]:
    match document:
        case {"images": [*images], "annotations": [*marks], "categories": [*categories]}:
            return _coco(images, marks, categories)
        case list():
            return [item if isinstance(item, dict) else {"item": item} for item in document]
        case dict():
            lists = [value for value in document.values() if _holds(value, dict)]
            if lists:  # As FiftyOne's samples.
                return max(lists, key=len)
            if isinstance(document.get("labels"), dict):
                return records_of(document["labels"])
            return [record for item in document.items() for record in _entry(*item)]
    return []


def _holds(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _entry(key: str, value: Any) -> list[dict[str, Any]]:
    """Of a mapping from files to labels or to records, or from labels to their files."""
    if _holds(value, str) and value[0].lower().endswith(IMAGE_ENDINGS):
        return [{"file": file, "label": key} for file in value]
    return [{"file": key} | (value if isinstance(value, dict) else {"label": value})]


def _coco(images: list[Any], marks: list[Any], categories: list[Any]) -> list[dict[str, Any]]:
    def by_id(records: list[Any], field: str) -> dict[str, Any]:
        return {str(r.get("id")): r.get(field) for r in records if isinstance(r, dict)}

    files, names = by_id(images, "file_name"), by_id(categories, "name")
    return [
        {"file": files.get(str(m.get("image_id"))), "label": names.get(str(m.get("category_id")))}
        | ({"status": "predicted"} if str(m.get("score") or 1) not in ("1", "1.0") else {})
        for m in marks
        if isinstance(m, dict)
    ]


def flat(record: dict[str, Any]) -> dict[str, Any]:
    """FiftyOne wraps a label in an object, and Label Studio in the result of a task."""
    match record:
        case {"data": dict(fields)} if {"annotations", "predictions"} & set(record):
            answers = record.get("annotations") or []
            texts = (value for value in fields.values() if isinstance(value, str))
            # The predictions that cdad exported are its own result, and any others are guesses.
            is_guessed = not _choices(answers) and "checked" not in fields
            return {
                "file": fields.get("image") or next(texts, None),
                "label": _choices(answers) or _choices(record.get("predictions")),
                "flag": None if answers else fields.get("flag"),
                "checked": fields.get("checked"),
                "status": "predicted" if is_guessed else None,
            }
    return {key: _unwrapped(value) for key, value in record.items()}


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return next((value[key] for key in ("label", "choices", "path") if key in value), None)
    return value


def _choices(answers: Any) -> Any:
    """Of the last answer that has any."""
    for answer in reversed(answers) if _holds(answers, dict) else []:
        for result in answer["result"] if _holds(answer.get("result"), dict) else []:
            match result:
                case {"value": {"choices": choices}}:
                    return choices
    return None
