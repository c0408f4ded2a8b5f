"""Errors that the command line prints as one message, with no traceback."""


class PodmusterError(Exception):
    """Its message says what happened and, where there is something to do, what to do next."""


class ApiError(PodmusterError):
    """The API server refused a request, or, with status 0, did not answer."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """Whether the same request may yet succeed, or may have succeeded unseen."""
        return self.status in (0, 401, 408, 429) or self.status >= 500
