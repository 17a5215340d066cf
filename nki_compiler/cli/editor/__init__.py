"""The implementation of `nkic lsp`: the language server, and the worker process that checks a file for it."""
