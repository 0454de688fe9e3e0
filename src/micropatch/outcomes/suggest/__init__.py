"""`micropatch suggest`: the tier 1 fixes that past outcomes call for."""
