"""The one model: a problem is a sum of weighted terms, each of a linear map of one variable."""
