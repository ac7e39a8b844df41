"""The JSON documents that the viewer shows. Every figure and verdict is worded here, not there."""
