"""Turning what earlier releases stored into today's types and formats. Readers call this once, as they open a file.

Most old files need nothing here, because every field that was added has a default. That holds for model manifests of
formats 1 and 2, reviews of format 2, and every report.json. `Testing/stored` has files that earlier releases wrote.
"""
