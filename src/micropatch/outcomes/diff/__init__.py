"""`micropatch diff`: how two versions of the types differ.

`code_diff.compare_types` compares what the versions declare, and `traffic_diff` what they do.
"""
