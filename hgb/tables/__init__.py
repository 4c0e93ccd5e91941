"""The one reader of users' tables: for imports, prediction files and lists of ids."""
