"""The operators of `mx.nd.contrib`: detection, regions, resampling, attention and a few odd ones."""
