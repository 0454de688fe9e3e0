# FORWARD
# ruff: noqa
from ..history import history as history
from ..history import last_document as last_document
from ..history import documents as documents
