"""What one activity of a load leaves in the load's folder for the next."""

import uuid
from typing import TypeVar

from pydantic import BaseModel

from shared import stores

M = TypeVar("M", bound=BaseModel)


def save(folder: str, checkpoint: BaseModel) -> str:
    """Never under the same name twice, so that a repeated activity can't spoil its twin's."""
    path = f"{folder}/{uuid.uuid4().hex}.json"
    with stores.lake().create(path) as file:
        file.write(checkpoint.model_dump_json().encode())
    return path


def load(path: str, model: type[M]) -> M:
    with stores.lake().open(path) as file:
        return model.model_validate_json(file.read())


def clear(folder: str) -> None:
    for file in list(stores.lake().list(folder)):
        stores.lake().delete(file.path)
