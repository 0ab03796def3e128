"""The store: all SQL of ours, one module a table, written once for every dialect."""
