"""What every section of the city file has in common."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def beside_city_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    return (folder / path.expanduser()).absolute()


def _must_exist(path: Path) -> Path:
    if not path.exists():
        raise ValueError(f"there is no file {path}; paths are relative to the city file")
    return path


ExistingFile = Annotated[Path, AfterValidator(beside_city_file), AfterValidator(_must_exist)]
