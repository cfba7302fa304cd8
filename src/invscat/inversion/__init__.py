"""The inverse problem, the interface of a method, and the methods that need no training.

"Parameters" are a real tensor (K, *cells): see `parameterization`. The other axes are those of `physics`.
"""
