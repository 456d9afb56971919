"""Nothing that makes a query faster changes its answer."""
