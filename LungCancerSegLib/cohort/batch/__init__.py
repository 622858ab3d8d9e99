"""The `batch` command: planning it, running its cases, and keeping account of its folder."""
