"""Where a conversion's files go, and the records that keep two runs from mixing them."""
