"""Adds documents, and replaces those that came from the same source before."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import (
    BaseModel,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from graph_layer.evolution.upkeep import Upkeep
from graph_layer.recording.documents import Document, Section, id_for
from graph_layer.recording.importer import Importer, source_id
from graph_layer.recording.texts import remembered, remembered_in_turn
from proxy.api.access import Results, Tenant, TenantRoute
from proxy.api.dependencies import provided
from proxy.api.memories import DefaultUser, owner_of
from proxy.api.models import Added, EffectsView, Owned, Text, Time
from proxy.backends.sql.catalogue import Catalogue
from proxy.errors import invalid

router = APIRouter(prefix="/api/documents", route_class=TenantRoute, tags=["memory"])


@dataclass(frozen=True)
class Dependencies:
    """Holds the parts that these routes use."""

    catalogue: Catalogue
    importer: Importer
    upkeep: Upkeep


Deps = Annotated[Dependencies, provided(Dependencies)]


def _ids_or_all(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(value)
    except ValidationError as error:
        raise ValueError('should be a list of document ids, or "all"') from error


def _with_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


class NewSection(BaseModel):
    """Holds plain text, with the headings above it, outermost first, and the page that it is on."""

    text: Text
    headings: list[Text] = []
    page: Annotated[int, Field(ge=1, le=1_000_000)] | None = None


class NewDocument(BaseModel):
    """Holds one document to be remembered, as a Markdown `text` or as `sections`."""

    title: Text = ""
    sections: list[NewSection] | None = None
    text: Annotated[Text | None, Field(validate_default=True)] = None
    created_at: Time | None = None

    @field_validator("text")
    @classmethod
    def _text_or_sections(cls, text: str | None, info: ValidationInfo) -> str | None:
        if "sections" in info.data and (text is None) == (info.data["sections"] is None):
            raise ValueError("give either text or sections")
        return text

    def remembered(self) -> Document:
        title, created_at = remembered(self.title), self.created_at.timestamp() if self.created_at else None
        if self.sections is None:
            return Document(title, remembered(_with_newlines(self.text or "")), created_at)
        texts = remembered_in_turn(_with_newlines(section.text) for section in self.sections)
        sections = tuple(
            Section(text, tuple(" ".join(remembered(heading).split()) for heading in section.headings), section.page)
            for section, text in zip(self.sections, texts, strict=True)
            if text
        )
        return Document(title, "\n\n".join(section.text for section in sections), created_at, sections)


class NewDocuments(Owned):
    """Lists the documents to add. With a `source`, they replace its earlier ones, except for those in `keep`."""

    documents: list[NewDocument]
    source: Annotated[Text, Field(min_length=1)] | None = None
    keep: Annotated[list[Text] | Literal["all"] | None, WrapValidator(_ids_or_all)] = None
    dry_run: bool = False


class AddedDocuments(Results[Added]):
    """Gives the documents' ids in order, and what replacing the source's others did."""

    effects: EffectsView
    """The effects of replacing the source's other documents."""


@router.post("")
def add_documents(
    body: NewDocuments, deps: Deps, tenant: Tenant, default: DefaultUser, dry_run: bool = False
) -> AddedDocuments:
    if body.keep is not None and body.source is None:
        raise invalid("keep", "needs a source, since without one nothing is replaced")
    owner = owner_of(tenant, body.user_id, body.space, default)
    # The old passages are listed first, or two requests for one source could each remove the other's documents.
    replaces = body.source is not None and body.keep != "all"
    old_passages = deps.catalogue.parts([source_id(owner, body.source)]) if replaces else set()
    documents = [document.remembered() for document in body.documents]
    if dry_run := dry_run or body.dry_run:
        ids = [id_for(owner.id, document.key(body.source)) if document.text else None for document in documents]
    else:
        ids = deps.importer.add_documents(owner, body.source, documents)
    replaced = old_passages - deps.catalogue.parts([*filter(None, ids), *(body.keep or ())]) if old_passages else set()
    effects = deps.catalogue.discard(owner, replaced, dry_run)
    if not dry_run:
        deps.upkeep.trim(owner)
    return AddedDocuments(results=[Added(id=key) for key in ids], effects=EffectsView.of(effects))
