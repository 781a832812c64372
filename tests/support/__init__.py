"""Small protocols, data sets and results for the tests."""
