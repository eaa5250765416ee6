"""The listening pages and CSV tables that `search`, `group` and `audit` write into the work directory."""
