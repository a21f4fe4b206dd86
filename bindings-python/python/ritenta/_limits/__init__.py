"""The objects that all the calls to one service share."""
