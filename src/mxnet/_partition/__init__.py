"""The Graph Partition API: users' partitioners and graph passes. docs/partitioning.md is its manual."""
