"""The forms that lists and errors take."""

from typing import Generic, TypeVar

from pydantic import (
    BaseModel,
    Field,
)

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(None, description="Pass it as `before` to get the next page.")


class Problem(BaseModel):
    """An error, as RFC 9457 has it."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
