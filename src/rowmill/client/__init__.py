"""The matching API's client, for `rowmill serve`. It needs no extra."""

from rowmill.client.matching_client import MatchingClient

__all__ = ["MatchingClient"]
