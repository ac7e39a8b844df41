"""The public functions: the only place that wires config, engine, store and analysis together.

`evalrun` exports those that programs may rely on. Each module is imported on use.
"""
