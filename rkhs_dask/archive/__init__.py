"""Search, identification, grouping and auditing, on the embeddings of an archive."""
