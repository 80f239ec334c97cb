"""An adaptive overlap for a Label Studio project."""

from stream_app.connectors.label_studio.api import Api
from stream_app.connectors.label_studio.connector import Connector
from stream_app.connectors.label_studio.preview import preview
from stream_app.connectors.label_studio.queues import choose_queues

__all__ = ["Api", "Connector", "choose_queues", "preview"]
