from tests.support.browser import chromium, page, visitor

__all__ = ["chromium", "page", "visitor"]
