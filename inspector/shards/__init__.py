"""Run the ordinary code on each shard of a large dataset, in several processes or on a Dask cluster.

A shard is a file or folder that can be opened alone, and a group is a few neighbouring shards that a worker opens
together. The main process holds only an outline of the whole dataset: its episodes without their steps' values.
"""
