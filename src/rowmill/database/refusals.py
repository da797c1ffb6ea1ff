"""Why the server will not do what it was asked. The text is for whoever asked."""

from rowmill.model.errors import RowmillError


class Refusal(RowmillError):
    status = 400


class NotAllowed(Refusal):
    status = 403


class NotFound(Refusal):
    """Also for what belongs to another account."""

    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413
