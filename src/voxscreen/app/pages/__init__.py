"""The pages. They read through the API's own functions, and their scripts change things only by calling it."""
