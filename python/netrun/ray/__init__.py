"""Runs an engine on every GPU of a machine or a cluster, through Ray. It needs the extra `ray`.

`cluster` starts or joins a Ray, `data` is a stage for Ray Data, and `serve` is a deployment for Ray Serve.
Nothing is imported here, since Ray Data and Ray Serve each take seconds to load.
"""
