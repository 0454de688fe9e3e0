"""The shape of a trip plan."""

from pydantic import BaseModel, ConfigDict, Field


class TripPlan(BaseModel):
    model_config = ConfigDict(extra="forbid")

    destination: str = Field(min_length=1)
    nights: int = Field(ge=1)
    travellers: int = Field(ge=1)
    activities: list[str]
