"""Defines what one request may ask of the cache."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

CacheMode = Literal["exact", "semantic", "off"]
Share = Literal["user", "tenant"]
LONGEST_WINDOW = 86_400


class CacheControls(BaseModel):
    """Holds one request's instructions to the cache. A field that is `None` leaves the choice to the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    no_cache: bool = Field(default=False, alias="no-cache")
    no_store: bool = Field(default=False, alias="no-store")
    only_if_cached: bool = Field(default=False, alias="only-if-cached")
    max_age: float | None = Field(default=None, alias="s-maxage", ge=0)
    ttl: float | None = Field(default=None, ge=0, le=1e10)
    namespace: str = Field(default="", max_length=256, pattern=r"^[^\x00]*$")
    mode: CacheMode | None = None
    use_cache: bool | None = Field(default=None, alias="use-cache")
    threshold: float | None = Field(default=None, ge=0, le=1)
    share: Share | None = None
    regenerate_window: float | None = Field(default=None, ge=0, le=LONGEST_WINDOW)

    def mode_over(self, configured: CacheMode) -> CacheMode:
        """Return the mode that applies. `use-cache` is LiteLLM's way to opt in where the cache is off by default."""
        mode = self.mode or configured
        if self.use_cache is False:
            return "off"
        return "exact" if self.use_cache and mode == "off" and not self.mode else mode
