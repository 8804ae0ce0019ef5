"""`report`: a folder of harness results as one page, and as tables."""
