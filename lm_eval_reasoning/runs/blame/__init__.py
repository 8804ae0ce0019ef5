"""`blame`: how much of a retrieval system's loss is the retriever's, and how much the reader's."""
